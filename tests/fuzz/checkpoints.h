// What the fuzzers of the checkpoint readers share.
#pragma once

#include <array>
#include <bit>

#include "checkpoint/drafter.h"
#include "checkpoint/vision.h"
#include "fuzz/fuzz.h"

namespace weir::fuzz {

/// Zeros to put after a file, so that an input need only be a header.
constexpr std::uint64_t padding = 16 << 20;

/// The input is its files, with zero bytes between: each a line with its name, and then its text.
/// Of a safetensors file that is only the header, since a mutation seldom keeps the rest in step.
inline bool write_folder(const std::filesystem::path& folder, std::string_view input) {
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  while (!input.empty()) {
    std::string_view text = take(input);
    const std::string_view name = take(text, '\n');
    if (name.empty() || name.size() > 64 || name[0] == '.' || name.find('/') != name.npos)
      return false;
    if (!name.ends_with(".safetensors")) {
      write(folder / name, text);
      continue;
    }
    const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{text.size()});
    write(folder / name, std::string(length.data(), length.size()).append(text));
    std::filesystem::resize_file(folder / name, text.size() + padding);
  }
  return true;
}

inline void read_edges(const MatrixSource& source, std::uint64_t size) {
  if (source.size() != size) std::abort();
  std::vector<float> row(source.columns());
  source.read(0, row);
  source.read(source.rows() - 1, row);
}

/// Reads the first and last row of every tensor.
template <class Files>
void read_edges(const Files& files) {
  for_each_tensor(files, [&](const checkpoint::TensorSpec& spec) {
    read_edges(*files.matrix(spec.name), spec.size());
  });
}

inline void read_edges(const checkpoint::Vision& vision) {
  for_each_module(vision.config(), [&](const checkpoint::ModuleSpec& spec) {
    const auto& [weights, bias, frames] = vision[spec.name];
    read_edges(*weights, std::uint64_t{1} * spec.rows * spec.columns);
    if (bias) read_edges(*bias, spec.bias_size());
  });
}

/// Opens a model or a drafter, and reads from every part of it.
inline void exercise(const char* path) try {
  ModelFiles files;
  if (const auto drafter = checkpoint::open_drafter(path, files)) {
    read_edges(*drafter);
    return accept();
  }
  const auto model = checkpoint::open(path, files);
  read_edges(*model);
  model->text();
  if (model->config().mtp) read_edges(checkpoint::mtp_of(*model));
  if (const auto vision = model->vision()) read_edges(*vision);
  accept();
} catch (const Error& error) {
  require_refusal(error, ErrorKind::bad_model);
}

}  // namespace weir::fuzz
