#include "server/protocols/content.h"

#include <openssl/evp.h>

#include <algorithm>
#include <utility>

#include "base/preparation.h"
#include "base/utf8.h"
#include "server/protocols/reading.h"
#include "weir/error.h"
#include "weir/image_file.h"

namespace weir::server {
namespace {

constexpr int low_detail_pixels = 512 * 512;
constexpr std::uint64_t max_decoded_pixels = 1'000'000'000;
constexpr std::uint64_t max_scaled_pixels = 256 << 20;  // 262,144 tokens, the longest context.

constexpr int max_undecodable = 16;  // Each may cost as much as the largest image.
constexpr std::size_t longest_record = 64 << 10;
constexpr std::string_view only_text_files =
    "this server reads only documents of plain text; send its text";

std::optional<std::string> decode_base64(std::string_view digits) {
  std::string bytes(digits.size() / 4 * 3, '\0');
  if (digits.size() % 4 != 0 ||
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(digits.data()),
                      static_cast<int>(digits.size())) != std::ssize(bytes)) {
    return std::nullopt;
  }
  bytes.resize(bytes.size() - digits.ends_with('=') - digits.ends_with("=="));
  if (valid_prefix(bytes) < bytes.size()) return std::nullopt;
  return bytes;
}

/// The tool that one of Anthropic's blocks refers to, or defines.
std::string tool_named(const Cursor& part) {
  const Json& tool = take_whole(part["tool"]);
  return part["tool_name"].text_or(
      (tool.find("definition") ? tool["definition"] : tool)["name"].text());
}

/// The field that has an image's data, and any that has its `detail`.
std::pair<Cursor, std::optional<Cursor>> locate(const Cursor& part) {
  if (part.is_string()) return {part, std::nullopt};
  constexpr std::string_view no_files = "this server keeps no files; send the image in base64";
  if (part["type"].text() == "image") {
    const Cursor source = part["source"];
    const std::string& type = source.required()["type"].one_of({"base64", "url", "file"});
    if (type == "file") unsupported(source, no_files);
    allow(source, {"media_type"});
    return {source[type == "url" ? "url" : "data"], part["detail"]};
  }
  const Cursor url = part["image_url"];
  if (!url && part["file_id"]) unsupported(part["file_id"], no_files);
  if (url.is_object()) return {url["url"], url["detail"]};
  return {url, part["detail"]};
}

}  // namespace

ContentReader::ContentReader(const Context& context, std::string_view separator,
                             std::span<const Cursor> items)
    : context_(context), separator_(separator) {
  for (const Cursor& item : items) {
    const std::string& role = item.value()["role"].text();
    if (role != "system" && role != "developer") newest_ = role == "user" ? &item.value() : nullptr;
  }
}

void ContentReader::add_text(std::string_view text, Message& message) const {
  const std::size_t since = message.images.empty() ? 0 : message.images.back().offset;
  if (message.content.size() > since && !text.empty()) message.content += separator_;
  message.content += text;
}

void ContentReader::leave_out(const Cursor& part, std::string_view what, std::string_view reason,
                              Message& message) const {
  if (refuses(message)) unsupported(part, reason);
  pass_over(part);
  add_text(concat("[Left out: ", what, ", which cannot be shown here.]"), message);
}

void ContentReader::add(const Cursor& content, Message& message) {
  if (content.is_string()) return add_text(content.text(), message);
  if (content && !content.is_array()) content.refuse("must be a string or an array of parts");
  for (const Cursor& part : content.items()) add_part(part, message);
}

void ContentReader::add_part(const Cursor& part, Message& message) {
  if (part.is_string()) return add_text(part.text(), message);
  const std::string& type = part["type"].text();
  if (type == "text" || type.ends_with("_text")) {
    allow(part, {"annotations", "citations", "logprobs"});  // They say what the text came from.
    const std::string& text = part["text"].text();
    add_text(text, message);
    // Dropping that line must not take the next part with it.
    if (separator_.empty() && text.starts_with(billing_line) && !text.ends_with('\n'))
      message.content += '\n';
  } else if (type == "refusal") {
    add_text(part["refusal"].text(), message);
  } else if (type == "image_url" || type == "input_image" || type == "image") {
    add_image(part, message);
  } else if (type == "document" || type == "search_result") {
    add_document(part, message);
  } else if (type == "file" || type == "input_file") {
    add_file(part, part["file"].or_else(part), message);
  } else if (type == "tool_reference" || type == "tool_addition" || type == "tool_removal") {
    add_text(concat("[The tool ", tool_named(part), " is ",
                    type == "tool_removal" ? "no longer " : "", "available.]"),
             message);
  } else if (type == "compaction" && part["content"].is_string()) {
    add_text(part["content"].text(), message);
  } else if (type == "web_search_result") {
    add_text(concat(part["title"].text_or(""), " <", part["url"].text_or(""), '>'), message);
  } else {
    leave_out(part, concat("a part of the type ", quote(type)),
              concat("it has the type ", quote(type), "; this server reads text and images"),
              message);
  }
}

void ContentReader::add_record(const Cursor& record, Message& message) {
  const std::string text = take_whole(record).dump(json::python_style);
  const bool is_opaque =
      text.find("\"encrypted_") != text.npos || text.find("\"base64\"") != text.npos;
  if (is_opaque || text.size() > longest_record) return leave_out(record, "a record", "", message);
  add_text(text, message);
}

void ContentReader::add_document(const Cursor& part, Message& message) {
  const Cursor source = part["source"];
  for (const Cursor& line : {part["title"], part["context"]}) add_text(line.text_or(""), message);
  if (source.is_string()) {  // A search result's address.
    add_text(source.text(), message);
    return add(part["content"], message);
  }
  const std::string& type = source.required()["type"].text();
  const bool is_text = source["media_type"].text_or("").starts_with("text/");
  if (type == "content") return add(source["content"], message);
  if (type == "text") return add_text(source["data"].text(), message);
  const auto text =
      is_text && type == "base64" ? decode_base64(source["data"].text()) : std::nullopt;
  text ? add_text(*text, message) : leave_out(part, "a document", only_text_files, message);
}

void ContentReader::add_file(const Cursor& part, const Cursor& file, Message& message) const {
  constexpr std::string_view mark = ";base64,";
  const std::string_view url = file["file_data"].value().text();
  const bool is_text =
      (url.starts_with("data:text/") || url.starts_with("data:application/json")) &&
      url.find(mark) != url.npos;
  const auto text =
      is_text ? decode_base64(url.substr(url.find(mark) + mark.size())) : std::nullopt;
  const std::string name = file["filename"].text_or("");
  if (!text)
    return leave_out(part, name.empty() ? "a file" : "the file " + quote(name), only_text_files,
                     message);
  add_text(concat(name, name.empty() ? "" : ":\n", *text, separator_.empty() ? "\n" : ""), message);
}

void ContentReader::add_image(const Cursor& part, Message& message) {
  if (refuses(message))
    return message.images.push_back({message.content.size(), read_image(part), true});
  const bool has_place = message.role == "user" || message.role == "tool";
  const bool is_spent = decoded_pixels_ > max_decoded_pixels ||
                        scaled_pixels_ > max_scaled_pixels || undecodable_ > max_undecodable;
  try {
    if (has_place && !is_spent && context_.model.info().has_vision) {
      return message.images.push_back({message.content.size(), read_image(part), true});
    }
  } catch (const ApiError& error) {
    if (error.status() != 400) throw;
  }
  leave_out(part, "an image", "", message);
}

/// Once the images alone overflow the context, the prompt can only be counted. For that, any image
/// of the same size will do.
Image ContentReader::keep(Image scaled) {
  const Image& first =
      by_size_.try_emplace({scaled.width(), scaled.height()}, scaled).first->second;
  return std::cmp_greater(scaled_pixels_ / min_image_pixels, context_.context) ? first : scaled;
}

Image ContentReader::read_image(const Cursor& part) {
  const auto [data, detail] = locate(part);
  const int given = context_.options.image_pixels;
  int budget = given > 0 ? given : default_image_pixels;
  const bool is_low =
      detail && *detail && detail->one_of({"auto", "low", "high", "original"}) == "low";
  if (is_low) budget = std::min(budget, low_detail_pixels);
  const std::string& text = data.text();
  Preparation::pause();
  const auto area = [](const Image& image) { return image.rgb().size() / 3; };
  try {
    const Image whole = decode_image_url(text);
    Image scaled = context_.model.scale(whole, budget);
    decoded_pixels_ += area(whole);
    scaled_pixels_ += area(scaled);
    if (!is_low && std::cmp_greater(area(whole), budget)) pass_over(part, "resolution");
    if (decoded_pixels_ <= max_decoded_pixels && scaled_pixels_ <= max_scaled_pixels)
      return keep(std::move(scaled));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::resources) throw;
    undecodable_ += !text.starts_with("http");
    part.refuse("cannot be used: ", error.what());
  }
  part.refuse("is one image too many: a request's images may have ", max_decoded_pixels,
              " pixels in all, and ", max_scaled_pixels,
              " once scaled; send fewer or smaller ones");
}

std::string_view read_outcome(const Cursor& result) {
  const std::string status = result["status"].text_or("completed");
  if (result["is_error"].boolean_or(false) || status == "failed") return "[The tool failed.]";
  return status == "completed" ? "" : "[The tool did not finish.]";
}

}  // namespace weir::server
