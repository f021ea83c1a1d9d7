#include "checkpoint/safetensors/quantised.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "base/coded_source.h"
#include "base/integers.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"
#include "checkpoint/fp4.h"

namespace weir::checkpoint {
namespace {

constexpr std::uint8_t nibble(std::uint32_t word, int index) { return word >> 4 * index & 15; }

// One module's tensors, and the shape of the matrix that they stand for.
struct StoredModule {
  const StoredTensors& tensors;
  const std::string& name;
  int rows;
  int columns;

  const StoredTensor* find(std::string_view part) const {
    return tensors.find(concat(name, '.', part));
  }
  const StoredTensor& operator[](std::string_view part) const {
    return tensors.at(concat(name, '.', part));
  }
};

// The length of the `count` parts that `scales` cuts `size` into. It is a power of two, as
// read_quantisation has checked, and only one can give that count.
int part_length(const StoredTensor& scales, int size, std::int64_t count, int least) {
  for (int length = least; length <= 1 << 24; length *= 2) {
    if (divide_up(size, length) == count) return length;
  }
  unsupported("the grouping of tensor ", quote(scales.name), ", of shape ", describe(scales.shape));
}

// A scale covers a power of two of the columns, and may be repeated over several spans.
Coding with_scales(Coding coding, const StoredTensor& scales, int part) {
  coding.span = std::min(part, 256);
  coding.group = std::min(part, 32);
  coding.scale_type = scales.float_type();
  return coding;
}

void refuse_nan(std::span<const std::uint8_t> e4m3, const StoredTensor& tensor) {
  if (std::ranges::count_if(e4m3, [](std::uint8_t code) { return (code & 0x7F) == 0x7F; }) > 0) {
    damaged("tensor ", quote(tensor.name), " holds a NaN");
  }
}

// E4M3 weights, with a scale for the tensor, for each row or for each block.
class Fp8Matrix : public CodedSource {
 public:
  static Source make(const StoredModule& module) {
    const StoredTensor& weights = module["weight"].of_shape({module.rows, module.columns});
    const StoredTensor& scales =
        module[module.find("weight_scale_inv") ? "weight_scale_inv" : "weight_scale"];
    Shape grid = scales.shape;
    if (grid.size() == 4 && grid[1] == 1 && grid[3] == 1) grid = {grid[0], grid[2]};  // ModelOpt's.
    if (grid.size() > 2) scales.refuse_shape("a grid of scales");
    grid.resize(2, 1);
    return std::make_shared<Fp8Matrix>(
        weights, scales, grid, part_length(scales, module.rows, grid[0], 1),
        part_length(scales, module.columns, grid[1], grid[1] == 1 ? 256 : 16));
  }

  Fp8Matrix(const StoredTensor& weights, const StoredTensor& scales, const Shape& grid, int height,
            int width)
      : CodedSource(
            weights.shape[0], weights.shape[1],
            with_scales({.name = "FP8", .bits = 8, .levels = Coding::Levels::e4m3}, scales, width)),
        weights_(weights),
        scales_(scales.floats(grid[0], grid[1])),
        height_(height),
        width_(width) {}

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    const std::uint64_t width = columns();
    const auto codes = weights_.start.read<std::uint8_t>(first_row * width, out.size() * width);
    refuse_nan(codes, weights_);
    std::vector<float> scales(scales_->columns());
    for (int r = 0; r < std::ssize(out); ++r) {
      std::copy_n(&codes[r * width], width, out[r].codes.begin());
      if (r == 0 || (first_row + r) % height_ == 0)
        scales_->read((first_row + r) / height_, scales);
      for (int column = 0; column < columns(); column += coding().span) {
        out[r].scales[column / coding().span] = scales[column / width_];
      }
    }
  }

 private:
  StoredTensor weights_;
  Source scales_;
  int height_, width_;  // Of a block.
};

// E2M1 weights, with an E4M3 scale for each 16 and a float for the tensor.
class Nvfp4Matrix : public CodedSource {
 public:
  Nvfp4Matrix(const StoredModule& module, const StoredTensor& weights, const StoredTensor& global,
              bool divides)
      : CodedSource(module.rows, module.columns, nvfp4_coding(divides)),
        weights_(weights.of_shape({rows(), columns() / 2}).start),
        sub_scales_(module["weight_scale"].of_type("F8_E4M3").of_shape({rows(), columns() / 16})),
        global_(global.of_shape(Shape(global.shape.size(), 1)).floats(1, 1)) {
    if (columns() % 16 != 0) weights.refuse_shape("a multiple of 16 columns");
  }

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    const std::uint64_t groups = columns() / 16;
    const auto pairs = weights_.read<std::uint8_t>(first_row * groups * 8, out.size() * groups * 8);
    const auto subs = sub_scales_.start.read<std::uint8_t>(first_row * groups, out.size() * groups);
    refuse_nan(subs, sub_scales_);
    const float scale = nvfp4_scale(coding(), read_all(*global_)[0]);
    for (std::size_t r = 0; r < out.size(); ++r) {
      for (std::size_t i = 0; i < groups * 8; ++i) {
        out[r].codes[2 * i] = nibble(pairs[r * groups * 8 + i], 0);
        out[r].codes[2 * i + 1] = nibble(pairs[r * groups * 8 + i], 1);
      }
      std::copy_n(&subs[r * groups], groups, out[r].sub_scales.begin());
      std::ranges::fill(out[r].scales, scale);
    }
  }

 private:
  Location weights_;
  StoredTensor sub_scales_;
  Source global_;
};

// The columns sorted by the group that `g_idx` gives each; empty if they already are.
std::vector<int> column_order(const StoredTensor* g_idx, int columns, int group_length) {
  if (!g_idx) return {};
  const auto groups = g_idx->of_type("I32").of_shape({columns}).start.read<int>(0, columns);
  const bool in_order = std::ranges::is_sorted(groups);
  std::vector<int> order(columns);
  std::iota(order.begin(), order.end(), 0);
  if (!in_order) std::ranges::stable_sort(order, {}, [&](int column) { return groups[column]; });
  for (int i = 0; i < columns; ++i) {
    if (groups[order[i]] != i / group_length) {
      damaged("tensor ", quote(g_idx->name), " does not give each group its share of the columns");
    }
  }
  return in_order ? std::vector<int>() : order;
}

// Unsigned nibbles in 32-bit words, with a scale and perhaps a zero point for each group.
class Int4Matrix : public CodedSource {
 public:
  enum class Dialect { compressed_tensors, awq, gptq };

  struct Parts {
    Dialect dialect;
    const StoredTensor& weights;
    const StoredTensor& scales;
    const StoredTensor* zeros;
    const StoredTensor* g_idx;
    int zero_bias = 0;
  };

  static Source make(const StoredModule& module, const Parts& parts) {
    const int rows = module.rows, row_words = divide_up(rows, 8);
    const int columns = module.columns, column_words = divide_up(columns, 8);
    const bool by_row = parts.dialect == Dialect::compressed_tensors;
    parts.weights.of_type("I32").of_shape(by_row ? Shape{rows, column_words}
                                          : parts.dialect == Dialect::awq
                                              ? Shape{columns, row_words}
                                              : Shape{column_words, rows});
    const std::int64_t groups = parts.scales.shape.size() == 2 ? parts.scales.shape[by_row] : 1;
    parts.scales.of_shape(by_row ? Shape{rows, groups} : Shape{groups, rows});
    if (parts.zeros) {
      parts.zeros->of_type("I32").of_shape(by_row ? Shape{row_words, groups}
                                                  : Shape{groups, row_words});
    }
    const int length = part_length(parts.scales, columns, groups, groups == 1 ? 256 : 16);
    const Coding coding{.name = by_row                          ? "INT4"
                                : parts.dialect == Dialect::awq ? "AWQ"
                                                                : "GPTQ",
                        .zero = parts.zeros ? 0 : 8,
                        .offset = parts.zeros ? Coding::Offset::zero_point : Coding::Offset::none};
    return std::make_shared<Int4Matrix>(module, parts, with_scales(coding, parts.scales, length),
                                        length);
  }

  Int4Matrix(const StoredModule& module, const Parts& parts, const Coding& coding, int group_length)
      : CodedSource(module.rows, module.columns, coding,
                    checkpoint::column_order(parts.g_idx, module.columns, group_length)),
        dialect_(parts.dialect),
        zero_bias_(parts.zero_bias),
        group_length_(group_length),
        weights_(parts.weights.start),
        zeros_(parts.zeros ? parts.zeros->start : Location()),
        scales_(parts.scales.floats(parts.scales.shape[0], parts.scales.shape[1])) {}

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    const bool by_row = dialect_ == Dialect::compressed_tensors;
    const std::size_t row_words = divide_up(rows(), 8), column_words = divide_up(columns(), 8);
    const std::size_t groups = divide_up(columns(), group_length_);
    const std::shared_ptr<const Whole> whole = borrow(out.size());
    const std::vector<std::uint32_t> own_rows = weights_.read<std::uint32_t>(
        first_row * column_words, by_row ? out.size() * column_words : 0);
    std::vector<std::uint8_t> codes(column_words * 8);

    for (std::size_t r = 0; r < out.size(); ++r) {
      const std::size_t row = first_row + r;
      // The row's nibble in a word of eight rows. AWQ's run 0, 2, 4, 6, 1, 3, 5, 7.
      const int place =
          static_cast<int>(dialect_ == Dialect::awq ? row % 8 / 2 + row % 2 * 4 : row % 8);
      if (dialect_ == Dialect::awq) {
        for (int j = 0; j < columns(); ++j) {
          codes[j] = nibble(whole->weights[j * row_words + row / 8], place);
        }
      } else {
        for (std::size_t w = 0; w < column_words; ++w) {
          const auto word =
              by_row ? own_rows[r * column_words + w] : whole->weights[w * rows() + row];
          for (int i = 0; i < 8; ++i) codes[8 * w + i] = nibble(word, i);
        }
      }
      const std::vector<int>& order = column_order();
      if (order.empty()) std::copy_n(codes.begin(), columns(), out[r].codes.begin());
      for (std::size_t j = 0; j < order.size(); ++j) out[r].codes[j] = codes[order[j]];

      for (int column = 0, span = 0; column < columns(); column += coding().span, ++span) {
        const std::size_t group = column / group_length_;
        out[r].scales[span] = whole->scales[by_row ? row * groups + group : group * rows() + row];
        if (whole->zeros.empty()) continue;
        const auto word =
            whole->zeros[by_row ? row / 8 * groups + group : group * row_words + row / 8];
        out[r].offsets[span] = static_cast<float>((nibble(word, place) + zero_bias_) & 15);
      }
    }
  }

 private:
  struct Whole {
    std::vector<std::uint32_t> weights, zeros;
    std::vector<float> scales;
  };

  // AWQ and GPTQ store the matrix transposed, so a row is spread over the whole tensor. That is
  // read once, and dropped when as many rows as it has have been asked for.
  std::shared_ptr<const Whole> borrow(std::size_t row_count) const {
    const std::lock_guard lock(mutex_);
    if (!whole_) {
      const std::size_t row_words = divide_up(rows(), 8);
      Whole whole{.scales = read_all(*scales_)};
      if (zeros_.file) {
        whole.zeros =
            zeros_.read<std::uint32_t>(0, row_words * divide_up(columns(), group_length_));
      }
      if (dialect_ != Dialect::compressed_tensors) {
        whole.weights = weights_.read<std::uint32_t>(
            0, dialect_ == Dialect::awq
                   ? row_words * columns()
                   : static_cast<std::size_t>(rows()) * divide_up(columns(), 8));
      }
      whole_ = std::make_shared<Whole>(std::move(whole));
      rows_left_ = rows();
    }
    rows_left_ -= static_cast<std::int64_t>(row_count);
    return rows_left_ > 0 ? whole_ : std::move(whole_);
  }

  Dialect dialect_;
  int zero_bias_;
  int group_length_;
  Location weights_, zeros_;
  Source scales_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Whole> whole_;
  mutable std::int64_t rows_left_ = 0;
};

void check_group_length(const Json& length) {
  const std::int64_t value = length ? length.integer(-1, max_width) : -1;
  if (value > 0 && !std::has_single_bit<std::uint64_t>(value)) {
    unsupported("quantisation in groups of ", value, ", only in powers of two");
  }
}

void check_bits(const Json& bits) {
  if (bits && bits.integer(1, 64) != 4) {
    unsupported("integer weights of ", bits.integer(1, 64), " bits in safetensors, only of 4");
  }
}

}  // namespace

Quantisation read_quantisation(const Json& config, const std::filesystem::path& folder) {
  const Json declared = config["quantization_config"]
                            .or_else(config["text_config"]["quantization_config"])
                            .or_else(Json::read_if_present(folder / "quantize_config.json"));
  const std::string method = declared["quant_method"].string_or("");
  constexpr std::string_view known[] = {"",    "fp8",  "fbgemm_fp8",        "modelopt",
                                        "awq", "gptq", "compressed-tensors"};
  if (std::ranges::count(known, method) == 0) unsupported("the quantisation ", quote(method));
  for (const char* key : {"transform_config", "rotation"}) {
    const Json transform = declared[key];
    if (transform.is_string() || !transform.keys().empty()) {
      unsupported("rotated weights ('", key, "')");
    }
  }

  check_bits(declared["bits"]);
  check_group_length(declared["group_size"]);
  for (const Json& length : declared["weight_block_size"].items()) check_group_length(length);
  for (const std::string& name : declared["config_groups"].keys()) {
    const Json weights = declared["config_groups"][name]["weights"];
    if (weights["type"].string_or("") == "int") check_bits(weights["num_bits"]);
    check_group_length(weights["group_size"]);
    for (const Json& length : weights["block_structure"].items()) check_group_length(length);
  }

  if (method == "awq") {
    const std::string layout = declared["version"].or_else(declared["format"]).string_or("gemm");
    if (layout != "gemm" && layout != "GEMM") unsupported("AWQ's ", quote(layout), " layout");
  } else if (method == "gptq" || method.empty()) {
    const std::string layout =
        declared["checkpoint_format"].or_else(declared["format"]).string_or("gptq");
    if (layout == "gptq_v2") return {.gptq_zero_bias = 0};
    if (layout != "gptq") unsupported("GPTQ's ", quote(layout), " layout");
  }
  return {};
}

Source linear_weights(const StoredTensors& tensors, const Quantisation& quantisation,
                      const std::string& name, int rows, int columns) {
  using enum Int4Matrix::Dialect;
  const StoredModule module{tensors, name, rows, columns};
  if (module.find("pre_quant_scale"))
    unsupported("scaled inputs (", quote(name + ".pre_quant_scale"), ")");

  if (const StoredTensor* words = module.find("qweight")) {
    const bool is_awq = words->shape == Shape{columns, divide_up(rows, 8)};
    return Int4Matrix::make(module,
                            {is_awq ? awq : gptq, *words, module["scales"], &module["qzeros"],
                             module.find("g_idx"), is_awq ? 0 : quantisation.gptq_zero_bias});
  }
  if (const StoredTensor* packed = module.find("weight_packed")) {
    if (packed->type == "U8") {
      module["weight_scale"].of_type("F8_E4M3");  // MXFP4 differs here, and has no global scale.
      return std::make_shared<Nvfp4Matrix>(module, *packed, module["weight_global_scale"], true);
    }
    return Int4Matrix::make(module,
                            {compressed_tensors, *packed, module["weight_scale"],
                             module.find("weight_zero_point"), module.find("weight_g_idx")});
  }
  const StoredTensor& weights = module["weight"];
  if (weights.type == "F8_E4M3") return Fp8Matrix::make(module);
  if (weights.type == "U8" && module.find("weight_scale_2")) {
    return std::make_shared<Nvfp4Matrix>(module, weights, module["weight_scale_2"], false);
  }
  weights.float_type();  // A packed type has another shape too, but its name says more.
  return weights.of_shape({rows, columns}).floats(rows, columns);
}

}  // namespace weir::checkpoint
