#include "checkpoint/safetensors/text_files.h"

#include <algorithm>
#include <charconv>

#include "base/option_tables.h"
#include "checkpoint/damage.h"
#include "checkpoint/file_names.h"
#include "os/file.h"

namespace weir::checkpoint {
namespace {

namespace fs = std::filesystem;

std::string read_text(const fs::path& path) {
  std::string text = read_text_file(path);
  refuse_placeholder(path, text);
  return text;
}

std::optional<std::string> read_template(const fs::path& folder, const Cursor& tokenizer_config) {
  if (is_there(folder / "chat_template.jinja")) return read_text(folder / "chat_template.jinja");
  const Cursor field = read_optional_json(folder / "chat_template.json")["chat_template"].or_else(
      tokenizer_config["chat_template"]);
  if (field.is_string()) return field.text();
  for (const Cursor& named : field.items()) {
    if (named["name"].text() == "default") return named["template"].text();
  }
  return std::nullopt;
}

std::string spelling(const Cursor& token) {
  return token.is_string() ? token.text() : token["content"].text_or("");
}

}  // namespace

Sampling read_sampling(const Cursor& generation) {
  Sampling sampling;
  for_each_sampling_option(
      [&]<class T>(const OptionInfo& info, std::optional<T> Sampling::*member) {
        const Cursor field = generation[info.name];
        if (!field) return;
        if constexpr (std::integral<T>) {
          // Some files follow vLLM, where a top_k of -1 keeps every token.
          sampling.*member =
              std::max(0, static_cast<int>(field.integer(-1, std::numeric_limits<int>::max())));
        } else {
          sampling.*member = static_cast<float>(field.number());
        }
      });
  if (!generation["do_sample"].boolean_or(true)) sampling.temperature = 0;
  return sampling;
}

std::vector<Message> read_messages(const Cursor& array) {
  std::vector<Message> messages;
  for (const Cursor& item : array.items())
    messages.push_back(
        {item["role"].one_of({"system", "user", "assistant"}), item["content"].text()});
  return messages;
}

std::vector<std::string> read_stop_strings(const Cursor& array) {
  std::vector<std::string> strings;
  for (const Cursor& item : array.items()) {
    if (!item.text().empty()) strings.push_back(item.text());
  }
  return strings;
}

std::vector<ListedToken> read_listed_tokens(const Cursor& by_id) {
  std::vector<ListedToken> tokens;
  std::vector<Cursor> entries = by_id.members();
  std::ranges::sort(entries, {}, &Cursor::key);  // The file's order must not change the tokenizer.
  for (const Cursor& entry : entries) {
    const std::string& id = entry.key();
    ListedToken token{.content = spelling(entry)};
    const auto [end, error] = std::from_chars(id.data(), id.data() + id.size(), token.id);
    if (error != std::errc() || end != id.data() + id.size() || token.id < 0) {
      damaged("the added token ", quote(token.content), " has the id ", quote(id));
    }
    for_each_flag(token, [&](const char* key, bool& flag) {
      flag = !entry.is_string() && entry[key].boolean_or(false);
    });
    tokens.push_back(std::move(token));
  }
  return tokens;
}

TextAssets read_text_files(const fs::path& folder) {
  const fs::path own = is_there(folder / plain_tokenizer_folder / "tokenizer.json")
                           ? folder / plain_tokenizer_folder
                           : folder;
  if (!is_there(own / "tokenizer.json")) {
    fail(ErrorKind::bad_model, quote(folder.string()),
         " has no tokenizer.json; download it, or save the tokenizer there with transformers");
  }
  const Cursor config = read_json(folder / "config.json");
  const Cursor tokenizer = read_optional_json(own / "tokenizer_config.json");
  const Cursor special = read_optional_json(own / "special_tokens_map.json");
  const Cursor generation = read_optional_json(folder / "generation_config.json");

  TextAssets text;
  text.tokenizer_json = read_text(own / "tokenizer.json");
  text.chat_template = read_template(own, tokenizer);
  if (!text.chat_template) text.chat_template = read_template(folder, tokenizer);
  text.bos_token = spelling(tokenizer["bos_token"].or_else(special["bos_token"]));
  text.eos_token = spelling(tokenizer["eos_token"].or_else(special["eos_token"]));
  text.sampling = read_sampling(generation);
  text.listed_tokens = read_listed_tokens(tokenizer["added_tokens_decoder"]);

  const int vocabulary =
      static_cast<int>(config["text_config"].or_else(config)["vocab_size"].integer(1, max_width));
  for (const auto& [key, token] : {std::pair{"image_token_id", "<|image_pad|>"},
                                   {"vision_start_token_id", "<|vision_start|>"},
                                   {"vision_end_token_id", "<|vision_end|>"}}) {
    const std::int64_t id = config[key] ? config[key].integer(-1, max_context) : -1;
    if (id >= 0 && id < vocabulary) text.expected_tokens[token] = static_cast<Token>(id);
  }
  std::vector<Token>& ends = text.end_tokens;
  for (const Cursor& file : {generation, config, config["text_config"]}) {
    const Cursor ids = file["eos_token_id"];
    for (const Cursor& id : ids.is_array() || !ids ? ids.items() : std::vector{ids}) {
      // Cut-down models keep their parent's ids. One that can never be drawn does no harm.
      const std::int64_t token = id.integer(-1, max_context);
      if (token >= 0 && token < vocabulary) ends.push_back(static_cast<Token>(token));
    }
  }
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return text;
}

}  // namespace weir::checkpoint
