// The hub's JSON. Names and hashes become paths, so this is where they are checked.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace weir::hub {

struct FileInfo {
  std::uint64_t size = 0;
  std::string git_sha1;  ///< Of the git object, which for a large file is only a pointer.
  std::string sha256;    ///< Of a large file's bytes; else empty.
  std::string xet_hash;  ///< Kept for `huggingface_hub`, which shares the listing.

  /// The hash of the bytes, which names them in the cache.
  const std::string& blob() const { return sha256.empty() ? git_sha1 : sha256; }
  bool operator==(const FileInfo&) const = default;
};

/// The files of one commit, by a relative path that stays inside its folder.
using Listing = std::map<std::string, FileInfo, std::less<>>;

/// Whether a relative path has no way out of its folder.
bool stays_inside(std::string_view path);

/// What a blob's name tells of a file. It has no hash unless that name is one.
FileInfo named_by(std::string_view blob, std::uint64_t size);

bool is_commit(std::string_view text);

/// The commit that an answer of /api/models/REPO/revision/NAME names.
std::string parse_commit(std::string_view json);

/// Adds the files of one page of /api/models/REPO/tree/COMMIT.
void parse_tree_page(std::string_view json, Listing& listing);

/// The target of `<URL>; rel="next"` in a Link header, or empty.
std::string parse_next_link(std::string_view links);

/// The cache's trees/COMMIT.json. One that is damaged, or in a newer format, gives nothing.
std::optional<Listing> parse_saved_listing(std::string_view json);
std::string format_saved_listing(const Listing& listing);

/// The files that a model.safetensors.index.json names; none if it is damaged.
std::set<std::string> parse_shard_names(std::string_view json);

}  // namespace weir::hub
