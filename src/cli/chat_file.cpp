#include "cli/chat_file.h"

#include <cerrno>
#include <cstring>

#include "cli/console.h"
#include "cli/input.h"
#include "json/cursor.h"
#include "json/parse.h"
#include "os/descriptor.h"

namespace weir::cli {
namespace {

constexpr std::string_view chat_format = "weir-chat";
constexpr int chat_version = 1;

struct SavedChat final : json::Document {
  using Document::Document;

  std::exception_ptr error(const Cursor& at, const json::Fault& fault) const override {
    return std::make_exception_ptr(
        Error(ErrorKind::invalid_argument,
              concat("the file's ", format_field(at.path()), ' ', fault.problem)));
  }
};

Json message_json(const Message& message, const Dialogue& dialogue) {
  Json members = Json::object({{"role", message.role}, {"content", message.content}});
  if (!message.reasoning.empty()) members.add("reasoning", message.reasoning);
  Json images = Json::array();
  for (const MessageImage& placed : message.images) {
    const auto& files = dialogue.image_files.value();
    const auto file = files.find(placed.image.digest());
    if (file == files.end())
      fail(ErrorKind::invalid_argument, "a picture came through a pipe, and cannot be saved");
    images.push(file->second);
  }
  if (images.truthy()) members.add("images", images);
  return members;
}

Cursor read_chat(const std::string& path) try {
  const Cursor root(std::make_shared<SavedChat>(json::parse(read_document(path))));
  if (root.value()["format"].text() != chat_format)
    fail(ErrorKind::invalid_argument, quote(path), " is not a chat that /save wrote");
  if (const auto version = root["version"].integer(1, INT_MAX); version > chat_version) {
    fail(ErrorKind::invalid_argument, quote(path), " is in version ", version,
         " of the format, and this Weir reads up to ", chat_version, "; upgrade Weir");
  }
  return root;
} catch (const json::ParseError& error) {
  fail(ErrorKind::invalid_argument, quote(path), ' ', error.what());
}

}  // namespace

void save_chat(const std::string& path, const Dialogue& dialogue, const Settings& settings,
               const Model& model) {
  Json messages = Json::array();
  for (const Message& message : dialogue.conversation.messages)
    messages.push(message_json(message, dialogue));
  Json pairs = Json::array();
  for (const auto& [name, value] : settings)
    pairs.push(Json::object({{"name", name}, {"value", value}}));
  const Json chat = Json::object({{"format", chat_format},
                                  {"version", chat_version},
                                  {"model", model.info().name},
                                  {"think", dialogue.conversation.think},
                                  {"reasoning_effort", dialogue.conversation.reasoning_effort},
                                  {"settings", pairs},
                                  {"messages", messages}});
  if (replace_durably(path, path + ".new", chat.dump({.indented = true}) + '\n', Users::owner))
    return;
  const char* cause = std::strerror(errno);
  fail(ErrorKind::resources, "cannot write ", quote(path), ": ", cause);
}

Settings load_chat(const std::string& path, Dialogue& dialogue, const Model& model) {
  const Cursor root = read_chat(path);
  Conversation& conversation = dialogue.conversation;
  conversation.think = root["think"].optional_boolean();
  conversation.reasoning_effort = root["reasoning_effort"].text_or("");
  conversation.messages.clear();
  for (const Cursor& item : root["messages"].required().items()) {
    Message message{item["role"].one_of({"system", "user", "assistant"}), item["content"].text(),
                    item["reasoning"].text_or("")};
    for (const Cursor& file : item["images"].items()) {
      const Image scaled = model.scale(decode_image_url(file.text()), dialogue.image_pixels);
      dialogue.image_files.value()[scaled.digest()] = file.text();
      message.images.push_back({.image = scaled, .scaled = true});
    }
    conversation.messages.push_back(std::move(message));
  }
  Settings settings;
  for (const Cursor& pair : root["settings"].items())
    settings.emplace_back(pair["name"].text(), pair["value"].text());
  if (const std::string name = root["model"].text_or(""); name != model.info().name) {
    notice(concat("that chat was with ", quote(name), ", and goes on with this model"));
  }
  return settings;
}

}  // namespace weir::cli
