#include "hub/id.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>

#include "base/ascii.h"
#include "base/format.h"
#include "hub/listing.h"

namespace weir::hub {
namespace {

bool is_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// "--" stands for the slash in the cache's folder names.
bool is_name(std::string_view name) {
  return !name.empty() && name.size() <= 96 && is_word(name.front()) && is_word(name.back()) &&
         std::ranges::all_of(name, [](char c) { return is_word(c) || c == '-' || c == '.'; }) &&
         name.find("--") == name.npos && name.find("..") == name.npos;
}

bool skip(std::string_view& text, std::string_view start) {
  const bool is_there =
      !start.empty() && lower_case(text.substr(0, start.size())) == lower_case(start);
  if (is_there) text.remove_prefix(start.size());
  return is_there;
}

/// Takes the text off up to the first of `ends`, which stays.
std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return taken;
}

/// A pull request's revision has slashes, as in "refs/pr/3".
std::string take_revision(std::string_view& text) {
  const char* start = skip(text, "refs/pr/") ? "refs/pr/" : "";
  return concat(start, take_until(text, "/:"));
}

std::string unescape(std::string_view text) {
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      curl_easy_unescape(nullptr, std::string(text).c_str(), 0, &size), curl_free);
  if (!plain) throw std::bad_alloc();
  return {plain.get(), static_cast<std::size_t>(size)};
}

/// Takes off whatever says that a name is on the hub, and returns whether anything did.
bool skip_site(std::string_view& text, std::string_view endpoint) {
  if (skip(text, "hf://models/") || skip(text, "hf://")) return true;
  if (!endpoint.empty() && skip(text, concat(endpoint, '/'))) return true;
  std::string_view rest = text;
  if (!skip(rest, "https://")) skip(rest, "http://");
  skip(rest, "www.");
  if (!skip(rest, "hf.co/") && !skip(rest, "huggingface.co/")) return false;
  text = rest;
  return true;
}

std::optional<Id> parse_path(std::string_view text, bool has_site) {
  const std::string_view owner = take_until(text, "/");
  const std::string_view name = skip(text, "/") ? take_until(text, "/:@") : "";
  if (!is_name(owner) || !is_name(name) || owner == "datasets" || owner == "spaces") return {};
  Id id{concat(owner, '/', name)};
  if (skip(text, "@") ||
      (has_site && (skip(text, "/tree/") || skip(text, "/blob/") || skip(text, "/resolve/")))) {
    id.revision = take_revision(text);
  } else if (const std::size_t at = text.rfind('@'); at != text.npos && !text.ends_with(".gguf")) {
    id.revision = text.substr(at + 1);
    text = text.substr(0, at);
  }
  if (!stays_inside(id.revision)) return {};

  if (has_site && text.ends_with('/')) text.remove_suffix(1);
  if (text.empty() || text == ":latest") return id;  // Ollama's word for no choice.
  const bool is_file = text[0] == '/';
  id.quant = text.substr(1);
  if (id.quant.empty() || (is_file && !has_site && !id.quant.ends_with(".gguf"))) return {};
  // The page of any file of a safetensors model stands for the model.
  for (const char* end : {".json", ".safetensors", ".jinja", ".md"}) {
    if (is_file && id.quant.ends_with(end) && id.quant.find('/') == text.npos) id.quant.clear();
  }
  return id;
}

}  // namespace

std::string Id::text() const {
  return concat(repo, quant.empty() ? "" : ':' + quant,
                revision == main_revision ? "" : '@' + revision);
}

std::optional<Id> parse_id(std::string_view text, std::string_view endpoint) {
  if (!skip_site(text, endpoint)) return parse_path(text, false);
  std::optional<Id> id = parse_path(unescape(take_until(text, "?#")), true);
  // A repository's page shows one GGUF file's header by this query.
  constexpr std::string_view shown = "show_file_info=";
  if (const std::size_t at = text.find(shown); id && at != text.npos) {
    text.remove_prefix(at + shown.size());
    if (std::string file = unescape(take_until(text, "&#")); file.ends_with(".gguf"))
      id->quant = file;
  }
  return id;
}

}  // namespace weir::hub
