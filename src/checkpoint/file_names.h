// What publishers mean by the names of a model's files, in a folder or in a hub's repository.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weir {

/// "Q8/Qwen-Q8_0-00001-of-00002.gguf" is part 1 of 2 of "Q8/Qwen-Q8_0".
struct GgufName {
  explicit GgufName(std::string_view path);

  /// The path of the `number`th part, from 1.
  std::string part(int number) const;

  /// Where in the stem its quantisation is named: at "UD-Q4_K_XL", "IQ4_XS-4.19bpw" or "f16".
  /// Failing that, its last word.
  std::size_t quant_start() const;
  /// That name alone: "UD-Q4_K_XL", "IQ4_XS".
  std::string quant() const;

  std::string stem;
  int parts = 0;  ///< 0 if it is not named as a part.
};

/// Qwen4's own tokenizer is Python code. This folder of the model has an ordinary one.
inline constexpr std::string_view plain_tokenizer_folder = "tokenizer-compat";

/// Whether it names a GGUF file that holds only an n-gram table.
bool is_ngram_table(std::string_view path);

/// Whether it names a vision encoder's GGUF file.
bool is_mmproj(std::string_view path);

/// Whether it names a GGUF file that goes with a model and is none: a vision encoder, a drafter,
/// an n-gram table, calibration data or a hidden file.
bool is_gguf_companion(std::string_view path);

/// Of `paths`, the MTP head of a GGUF model: "mtp-NAME-QUANT.gguf" for "NAME-QUANT.gguf". The
/// model's own quantisation is preferred, and then Q8_0. Empty if there is none.
std::string choose_mtp(std::string_view model, const std::vector<std::string>& paths);

/// Likewise, "NAME-mtp.gguf". Some publishers name a whole model so, which only its header or its
/// size can tell.
std::string choose_trailing_mtp(std::string_view model, const std::vector<std::string>& paths);

/// Whether it names safetensors that hold a part of a model beside its main weights, as
/// "model_mtp.safetensors" and "model_visual.safetensors" do.
bool is_side_shard(std::string_view path);

}  // namespace weir
