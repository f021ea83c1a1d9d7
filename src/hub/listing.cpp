#include "hub/listing.h"

#include <algorithm>

#include "base/error.h"
#include "json/parse.h"

namespace weir::hub {
namespace {

constexpr int saved_format = 1;

bool is_hash(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

template <class... Parts>
[[noreturn]] void fail_answer(const Parts&... parts) {
  fail(ErrorKind::network, "the hub's answer ", parts..., "; check HF_ENDPOINT and the proxy");
}

/// Empty if the member is missing or is no string.
std::string text(const Json& object, const char* key) {
  return object[key].is_string() ? object[key].text() : "";
}

void add(Listing& listing, const std::string& path, const Json& size, FileInfo file) {
  if (!stays_inside(path)) fail_answer("names the file ", quote(path), ", which is no safe path");
  if (file.sha256.starts_with('*')) {  // How the hub lists a gated model to an outsider.
    fail(ErrorKind::hub_refused, "the hub withholds ", quote(path),
         "; accept the model's terms on its page, and set HF_TOKEN");
  }
  const auto bytes = size.integer<std::uint64_t>();
  if (!bytes || !is_hash(file.git_sha1, 40) || !(file.sha256.empty() || is_hash(file.sha256, 64))) {
    fail_answer("has no valid size and hash for ", quote(path));
  }
  file.size = *bytes;
  listing[path] = std::move(file);
}

Json parse_or_null(std::string_view json) {
  return json::try_parse(json, {.max_values = SIZE_MAX}).value_or(Json());
}

}  // namespace

bool stays_inside(std::string_view path) {
  const std::string framed = concat('/', path, '/');
  // On Windows, a backslash separates too, and "C:" leads to a drive.
  return path.find('\0') == path.npos && path.find('\\') == path.npos && path.find(':') != 1 &&
         framed.find("//") == framed.npos && framed.find("/./") == framed.npos &&
         framed.find("/../") == framed.npos;
}

FileInfo named_by(std::string_view blob, std::uint64_t size) {
  if (is_hash(blob, 64)) return {.size = size, .sha256 = std::string(blob)};
  return {.size = size, .git_sha1 = is_hash(blob, 40) ? std::string(blob) : ""};
}

bool is_commit(std::string_view text) { return is_hash(text, 40); }

std::string parse_commit(std::string_view json) {
  std::string commit = text(parse_or_null(json), "sha");
  if (!is_commit(commit)) fail_answer("names no valid commit");
  return commit;
}

void parse_tree_page(std::string_view json, Listing& listing) {
  const Json page = parse_or_null(json);
  if (!page.is_array()) fail_answer("is not a list of files");
  for (const Json& entry : page.items()) {
    if (text(entry, "type") != "file") continue;
    add(listing, text(entry, "path"), entry["size"],
        {.git_sha1 = text(entry, "oid"),
         .sha256 = text(entry["lfs"], "oid"),
         .xet_hash = text(entry, "xetHash")});
  }
}

std::string parse_next_link(std::string_view links) {
  const std::size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  if (relation == links.npos) return {};
  const std::size_t close = links.rfind('>', relation);
  const std::size_t open = links.rfind('<', close);
  if (close == links.npos || open == links.npos) return {};
  return std::string(links.substr(open + 1, close - open - 1));
}

std::optional<Listing> parse_saved_listing(std::string_view json) {
  const Json saved = parse_or_null(json);
  const Json& files = saved["files"];
  if (saved["format_version"].integer<int>() != saved_format || !files.is_object())
    return std::nullopt;
  Listing listing;
  try {
    for (const std::string& path : files.keys()) {
      const Json& entry = files[path];
      add(listing, path, entry["size"],
          {.git_sha1 = text(entry, "blob_id"),
           .sha256 = text(entry, "lfs_sha256"),
           .xet_hash = text(entry, "xet_hash")});
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return listing;
}

std::string format_saved_listing(const Listing& listing) {
  Json saved = Json::object({{"format_version", saved_format}, {"files", Json::object()}});
  for (const auto& [path, file] : listing) {
    Json& entry = saved.member("files").member(path);
    entry.add("size", file.size);
    entry.add("blob_id", file.git_sha1);
    if (!file.sha256.empty()) {
      entry.add("lfs_sha256", file.sha256);
      entry.add("lfs_size", file.size);
    }
    if (!file.xet_hash.empty()) entry.add("xet_hash", file.xet_hash);
  }
  return saved.dump({.indented = true, .sort_keys = true});
}

std::set<std::string> parse_shard_names(std::string_view json) {
  const Json index = parse_or_null(json);
  std::set<std::string> names;
  for (const Json& name : index["weight_map"].items()) {
    if (name.is_string()) names.insert(name.text());
  }
  return names;
}

}  // namespace weir::hub
