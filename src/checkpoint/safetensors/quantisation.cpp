#include "checkpoint/safetensors/quantisation.h"

#include <algorithm>
#include <bit>

#include "checkpoint/config.h"
#include "checkpoint/damage.h"

namespace weir::checkpoint {
namespace {

void check_group_length(const Cursor& length) {
  const std::int64_t value = length ? length.integer(-1, max_width) : -1;
  if (value > 0 && !std::has_single_bit<std::uint64_t>(value)) {
    unsupported("quantisation in groups of ", value, ", only in powers of two");
  }
}

/// 16 bits or more is how a list of exceptions leaves a module in floats.
void check_bits(const Cursor& field) {
  const std::int64_t bits = field ? field.integer(1, 64) : 4;
  if (bits != 4 && bits != 8 && bits < 16) {
    unsupported("integer weights of ", bits, " bits in safetensors, only of 4 or 8");
  }
}

void check_sizes(const Cursor& declared) {
  check_bits(declared["bits"]);
  check_group_length(declared["group_size"]);
  for (const Cursor& length : declared["weight_block_size"].items()) check_group_length(length);
  for (const Cursor& group : declared["config_groups"].members()) {
    const Cursor weights = group["weights"];
    if (weights["type"].text_or("") == "int") check_bits(weights["num_bits"]);
    check_group_length(weights["group_size"]);
    for (const Cursor& length : weights["block_structure"].items()) check_group_length(length);
  }
  for (const char* exceptions : {"extra_config", "dynamic"}) {  // AutoRound's, and GPTQModel's.
    for (const Cursor& module : declared[exceptions].members()) {
      check_bits(module["bits"]);
      check_group_length(module["group_size"]);
    }
  }
}

/// AutoRound writes other methods' layouts. The tensors tell AWQ's from GPTQ's.
Quantisation read_auto_round(const Cursor& declared) {
  if (const std::string type = declared["data_type"].text_or("int"); !type.starts_with("int")) {
    unsupported("AutoRound's ", quote(type), " weights");
  }
  constexpr std::pair<std::string_view, int> zero_biases[] = {
      {"auto", 1},          {"auto_round:auto_gptq", 1}, {"auto_round:gptq", 1},
      {"auto_round", 0},    {"auto_round:gptqmodel", 0}, {"auto_round:auto_awq", 0},
      {"auto_round:awq", 0}};
  const std::string packing = declared["packing_format"].text_or("auto");
  for (const auto& [name, bias] : zero_biases) {
    if (name == packing) return {bias};
  }
  unsupported("AutoRound's ", quote(packing), " layout");
}

}  // namespace

Quantisation read_quantisation(const Cursor& config, const std::filesystem::path& folder) {
  const Cursor declared = config["quantization_config"]
                              .or_else(config["text_config"]["quantization_config"])
                              .or_else(read_optional_json(folder / "quantize_config.json"));
  const std::string method = declared["quant_method"].text_or("");
  if (method.empty() && config["quantization"]) unsupported("MLX checkpoints");
  constexpr std::string_view known[] = {"",    "fp8",  "fbgemm_fp8",         "modelopt",
                                        "awq", "gptq", "compressed-tensors", "auto-round"};
  if (std::ranges::count(known, method) == 0) unsupported("the quantisation ", quote(method));
  for (const char* key : {"transform_config", "rotation", "rotation_config", "spinquant_config"}) {
    const Cursor transform = declared[key];
    if (transform.is_string() || !transform.members().empty()) {
      unsupported("rotated weights ('", key, "')");
    }
  }
  if (is_there(folder / "hadamard_packing.json")) {
    fail(ErrorKind::bad_model, "these safetensors hold rotated weights (hadamard_packing.json), ",
         "which Weir reads only from a GGUF file; use the model's GGUF");
  }
  check_sizes(declared);

  if (method == "auto-round") return read_auto_round(declared);
  if (method == "awq") {
    const std::string layout = declared["version"].or_else(declared["format"]).text_or("gemm");
    if (layout != "gemm" && layout != "GEMM") unsupported("AWQ's ", quote(layout), " layout");
  } else if (method == "gptq" || method.empty()) {
    const std::string layout =
        declared["checkpoint_format"].or_else(declared["format"]).text_or("gptq");
    if (layout == "gptq_v2") return {.gptq_zero_bias = 0};
    if (layout != "gptq") unsupported("GPTQ's ", quote(layout), " layout");
  }
  return {};
}

}  // namespace weir::checkpoint
