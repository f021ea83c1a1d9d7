// Which of a repository's files make up a model.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/id.h"
#include "hub/listing.h"

namespace weir::hub {

struct Selection {
  /// Without these the model cannot start, or would be prompted wrongly. They are all in the
  /// listing, as are the next.
  std::vector<std::string> essential;
  /// Files that it can run without: sampling defaults, image settings, a vision encoder, an MTP
  /// head.
  std::vector<std::string> optional;
  /// The GGUF file to open, or empty for the folder.
  std::string entry;
};

/// Throws `bad_model`, naming the choices, if nothing fits.
///
/// A sharded model's shards are left out, since only its index can name them.
Selection select_files(const Id& id, const Listing& listing);

/// Those shards, once the selection is in `snapshot`.
std::vector<std::string> select_shards(const Id& id, const Listing& listing,
                                       const std::filesystem::path& snapshot);

/// Whether the file is large, and so is fetched only once the model is known to run.
bool holds_weights(std::string_view path);

/// For each GGUF model of a listing, the shortest QUANT that selects it.
std::vector<std::string> gguf_quants(const Listing& listing);

/// Whether the listing holds a model that transformers saved as safetensors.
bool has_safetensors(const Listing& listing);

/// "a, b, c", quoted for a message.
std::string quote_all(const std::vector<std::string>& names);

}  // namespace weir::hub
