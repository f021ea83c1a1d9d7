#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "weir/model.h"
#include "weir/observer.h"
#include "weir/options.h"

namespace weir {

struct QuantizeOptions {
  Quant quant = Quant::q4;  ///< `q4` or `q8`; `automatic` is `q4`.
  /// At `q4`, the mean that the copy stays within, from 4.5 to 8.5. What 4 bits and their scales
  /// leave of it raises the matrices most in need to 8 bits. Unset is 5.
  std::optional<float> bits_per_weight;
  /// Text like that which the model will meet. Unset has the model write some.
  std::optional<std::string> calibration;
  int calibration_tokens = 16384;  ///< The most that are used.
  Isa isa = Isa::automatic;        ///< Neither this nor the threads change the result.
  int threads = 0;
  bool no_mtp = false;  ///< Leave the MTP head out of the copy.
};

/// Writes a calibrated copy of the model, which Model::open takes. `folder` must be absent or
/// empty, and gets its files only when all are whole. A part that cannot be read is an error.
void quantize(const Model& model, const std::filesystem::path& folder,
              const QuantizeOptions& options = {}, const Observer& observer = {});

}  // namespace weir
