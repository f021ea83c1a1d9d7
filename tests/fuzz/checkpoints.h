// What the fuzzers of the checkpoint readers share.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "checkpoint/drafter.h"
#include "weir/error.h"

namespace weir::fuzz {

/// Writes to the working folder, which should be an empty one.
inline void write(const char* name, std::string_view bytes) {
  std::filesystem::remove(name);  // Cheaper than truncating, which some file systems flush.
  std::ofstream(name, std::ios::binary) << bytes;
}

/// Reads the first and last row of every tensor.
template <class Files>
void read_edges(const Files& files) {
  for_each_tensor(files, [&](const checkpoint::TensorSpec& spec) {
    const auto source = files.matrix(spec.name);
    if (source->size() != spec.size()) std::abort();
    std::vector<float> row(source->columns());
    source->read(0, row);
    source->read(source->rows() - 1, row);
  });
}

/// The only fit way to fail is a one-line refusal.
inline void exercise(const char* path) try {
  if (const auto drafter = checkpoint::open_drafter(path)) return read_edges(*drafter);
  const auto model = checkpoint::open(path);
  read_edges(*model);
  model->text();
  if (model->config().mtp) read_edges(checkpoint::mtp_of(*model));
} catch (const Error& error) {
  const std::string_view message = error.what();
  if (error.kind() != ErrorKind::bad_model || message.find('\n') != message.npos) throw;
}

/// Tries the file as it is, and then with zeros after it, so that an input need only be a header.
inline void exercise_file(const char* name, std::string_view bytes) {
  write(name, bytes);
  exercise(name);
  std::filesystem::resize_file(name, bytes.size() + (1 << 20));
  exercise(name);
}

}  // namespace weir::fuzz
