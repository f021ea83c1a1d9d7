#include "checkpoint/safetensors/quantised.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "base/integers.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"
#include "checkpoint/fp4.h"
#include "weights/coded_source.h"

namespace weir::checkpoint {
namespace {

/// The `index`th code of a word, from its lowest bits up.
template <int Bits>
constexpr std::uint8_t code_at(std::uint32_t word, std::size_t index) {
  return word >> Bits * index & ((1 << Bits) - 1);
}

// One module's tensors, and the shape of the matrix that they stand for.
struct StoredModule {
  const StoredTensors& tensors;
  const std::string& name;
  int rows;
  int columns;

  const StoredTensor* find(std::string_view part) const {
    return tensors.find(concat(name, '.', part));
  }
  /// The shards of a table share a scale, which goes by the table's name.
  const StoredTensor& operator[](std::string_view part) const {
    const std::size_t shard = name.rfind(".shard_");
    const StoredTensor* shared = shard == name.npos || find(part)
                                     ? nullptr
                                     : tensors.find(concat(name.substr(0, shard), '.', part));
    return shared ? *shared : tensors.at(concat(name, '.', part));
  }
};

// The length of the `count` parts that `scales` cuts `size` into. It is a power of two, as
// read_quantisation has checked, and only one can give that count.
int part_length(const StoredTensor& scales, int size, std::int64_t count, int min) {
  for (int length = min; length <= 1 << 24; length *= 2) {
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
  if (has_e4m3_nan(e4m3)) damaged("tensor ", quote(tensor.name), " holds a NaN");
}

// 8-bit codes are multiplied as signed, so their zero points are held less 128.
Coding integer_coding(std::string_view name, int bits, bool has_zeros, const StoredTensor& scales,
                      int group_length) {
  if (bits == 8 && group_length < 32) unsupported("8-bit integer weights in groups of 16");
  Coding coding{.name = name, .bits = bits};
  if (has_zeros) coding.offset = Coding::Offset::zero_point;
  if (!has_zeros || bits == 8) coding.zero = 1 << (bits - 1);
  return with_scales(coding, scales, group_length);
}

// A byte for each weight, E4M3 or a signed integer, with a scale for the tensor, for each row or
// for each block. Integers may have a zero point for each scale.
class ByteMatrix : public CodedSource {
 public:
  static Source make(const StoredModule& module) {
    const StoredTensor& weights = module["weight"].of_shape({module.rows, module.columns});
    const StoredTensor& scales =
        module[module.find("weight_scale_inv") ? "weight_scale_inv" : "weight_scale"];
    Shape grid = scales.shape;
    if (grid.size() == 4 && grid[1] == 1 && grid[3] == 1) grid = {grid[0], grid[2]};  // ModelOpt's.
    if (grid.size() > 2) scales.refuse_shape("a grid of scales");
    grid.resize(2, 1);
    const int height = part_length(scales, module.rows, grid[0], 1);
    const int width = part_length(scales, module.columns, grid[1], grid[1] == 1 ? 256 : 16);
    if (module.find("weight_g_idx")) unsupported("act-order in weights that are not packed");

    const bool is_integer = weights.type == "I8";
    const StoredTensor* zeros = is_integer ? module.find("weight_zero_point") : nullptr;
    const Coding coding =
        is_integer ? integer_coding("INT8", 8, zeros, scales, width)
                   : with_scales({.name = "FP8", .bits = 8, .levels = Coding::Levels::e4m3}, scales,
                                 width);
    return std::make_shared<ByteMatrix>(
        weights, coding, scales.floats(grid[0], grid[1]),
        zeros ? zeros->of_type("I8").of_shape(scales.shape).start : Location(), height, width);
  }

  ByteMatrix(const StoredTensor& weights, const Coding& coding, Source scales, Location zeros,
             int height, int width)
      : CodedSource(weights.shape[0], weights.shape[1], coding),
        weights_(weights),
        scales_(std::move(scales)),
        zeros_(std::move(zeros)),
        height_(height),
        width_(width) {}

  void expect(int first_row, int count) const override {
    weights_.start.expect(first_row, count, columns());
  }

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    const std::uint64_t width = columns();
    auto codes = weights_.start.read<std::uint8_t>(first_row * width, out.size() * width);
    if (coding().levels == Coding::Levels::e4m3) {
      refuse_nan(codes, weights_);
    } else {
      for (std::uint8_t& code : codes) code ^= 0x80;
    }
    std::vector<float> scales(scales_->columns());
    std::vector<std::int8_t> zeros(scales.size());
    for (int r = 0; r < std::ssize(out); ++r) {
      std::copy_n(&codes[r * width], width, out[r].codes.begin());
      if (const int block = (first_row + r) / height_; r == 0 || (first_row + r) % height_ == 0) {
        scales_->read(block, scales);
        if (zeros_.file) zeros = zeros_.read<std::int8_t>(block * zeros.size(), zeros.size());
      }
      for (int column = 0; column < columns(); column += coding().span) {
        out[r].scales[column / coding().span] = scales[column / width_];
        out[r].offsets[column / coding().span] = zeros[column / width_];
      }
    }
  }

 private:
  StoredTensor weights_;
  Source scales_;
  Location zeros_;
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

  void expect(int first_row, int count) const override {
    weights_.expect(first_row, count, columns() / 2);
    sub_scales_.start.expect(first_row, count, columns() / 16);
  }

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    const std::uint64_t groups = columns() / 16;
    const auto pairs = weights_.read<std::uint8_t>(first_row * groups * 8, out.size() * groups * 8);
    const auto subs = sub_scales_.start.read<std::uint8_t>(first_row * groups, out.size() * groups);
    refuse_nan(subs, sub_scales_);
    const float scale = nvfp4_scale(coding(), read_all(*global_)[0]);
    for (std::size_t r = 0; r < out.size(); ++r) {
      for (std::size_t i = 0; i < groups * 8; ++i) {
        out[r].codes[2 * i] = code_at<4>(pairs[r * groups * 8 + i], 0);
        out[r].codes[2 * i + 1] = code_at<4>(pairs[r * groups * 8 + i], 1);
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
  if (!g_idx || g_idx->start.file->is_remote()) return {};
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

enum class Packing { compressed_tensors, awq, gptq };

struct IntegerParts {
  Packing packing;
  const StoredTensor& weights;
  const StoredTensor& scales;
  const StoredTensor* zeros;
  const StoredTensor* g_idx;
  int zero_bias = 0;

  bool by_row() const { return packing == Packing::compressed_tensors; }

  Shape packed_shape(int rows, int columns, int bits) const {
    const int codes = 32 / bits;
    if (by_row()) return {rows, divide_up(columns, codes)};
    if (packing == Packing::awq) return {columns, divide_up(rows, codes)};
    return {divide_up(columns, codes), rows};
  }
};

// Unsigned codes in 32-bit words, with a scale and perhaps a zero point for each group.
template <int Bits>
class PackedMatrix : public CodedSource {
 public:
  static Source make(const StoredModule& module, const IntegerParts& parts) {
    const int rows = module.rows, row_words = divide_up(rows, word_codes);
    const bool by_row = parts.by_row();
    parts.weights.of_type("I32").of_shape(parts.packed_shape(rows, module.columns, Bits));
    const std::int64_t groups = parts.scales.shape.size() == 2 ? parts.scales.shape[by_row] : 1;
    parts.scales.of_shape(by_row ? Shape{rows, groups} : Shape{groups, rows});
    if (parts.zeros) {
      parts.zeros->of_type("I32").of_shape(by_row ? Shape{row_words, groups}
                                                  : Shape{groups, row_words});
    }
    const int length = part_length(parts.scales, module.columns, groups, groups == 1 ? 256 : 16);
    const char* name = parts.packing == Packing::awq ? "AWQ"
                       : by_row                      ? (Bits == 4 ? "INT4" : "INT8")
                                                     : (Bits == 4 ? "GPTQ" : "GPTQ8");
    return std::make_shared<PackedMatrix>(
        module, parts, integer_coding(name, Bits, parts.zeros, parts.scales, length), length);
  }

  PackedMatrix(const StoredModule& module, const IntegerParts& parts, const Coding& coding,
               int group_length)
      : CodedSource(module.rows, module.columns, coding,
                    {column_order(parts.g_idx, module.columns, group_length)}),
        packing_(parts.packing),
        zero_bias_(parts.zero_bias),
        group_length_(group_length),
        weights_(parts.weights.start),
        zeros_(parts.zeros ? parts.zeros->start : Location()),
        scales_(parts.scales.floats(parts.scales.shape[0], parts.scales.shape[1])) {}

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    const bool by_row = packing_ == Packing::compressed_tensors;
    const std::size_t row_words = divide_up(rows(), word_codes);
    const std::size_t column_words = divide_up(columns(), word_codes);
    const std::size_t groups = divide_up(columns(), group_length_);
    const std::shared_ptr<const Whole> whole = borrow(out.size());
    const std::vector<std::uint32_t> own_rows = weights_.read<std::uint32_t>(
        first_row * column_words, by_row ? out.size() * column_words : 0);
    std::vector<std::uint8_t> codes(column_words * word_codes);

    for (std::size_t r = 0; r < out.size(); ++r) {
      const std::size_t row = first_row + r;
      // Where a word holds several rows, AWQ's run 0, 2, 4, 6, 1, 3, 5, 7.
      const std::size_t row_word = row / word_codes;
      const std::size_t place =
          packing_ == Packing::awq ? row % 8 / 2 + row % 2 * 4 : row % word_codes;
      if (packing_ == Packing::awq) {
        for (int j = 0; j < columns(); ++j) {
          codes[j] = code_at<Bits>(whole->weights[j * row_words + row_word], place);
        }
      } else {
        for (std::size_t w = 0; w < column_words; ++w) {
          const auto word =
              by_row ? own_rows[r * column_words + w] : whole->weights[w * rows() + row];
          for (int i = 0; i < word_codes; ++i) codes[word_codes * w + i] = code_at<Bits>(word, i);
        }
      }
      const std::vector<int>& order = basis().order;
      if (order.empty()) std::copy_n(codes.begin(), columns(), out[r].codes.begin());
      for (std::size_t j = 0; j < order.size(); ++j) out[r].codes[j] = codes[order[j]];

      for (int column = 0, span = 0; column < columns(); column += coding().span, ++span) {
        const std::size_t group = column / group_length_;
        out[r].scales[span] = whole->scales[by_row ? row * groups + group : group * rows() + row];
        if (whole->zeros.empty()) continue;
        const auto word =
            whole->zeros[by_row ? row_word * groups + group : group * row_words + row_word];
        const int zero = (code_at<Bits>(word, place) + zero_bias_) % (1 << Bits);
        out[r].offsets[span] = static_cast<float>(zero - coding().zero);
      }
    }
  }

 private:
  static constexpr int word_codes = 32 / Bits;

  struct Whole {
    std::vector<std::uint32_t> weights, zeros;
    std::vector<float> scales;
  };

  // AWQ and GPTQ store the matrix transposed, so a row is spread over the whole tensor. That is
  // read once, and dropped when as many rows as it has have been asked for.
  std::shared_ptr<const Whole> borrow(std::size_t row_count) const {
    const std::lock_guard lock(mutex_);
    if (!whole_) {
      const std::size_t row_words = divide_up(rows(), word_codes);
      Whole whole{.scales = read_all(*scales_)};
      if (zeros_.file) {
        whole.zeros =
            zeros_.read<std::uint32_t>(0, row_words * divide_up(columns(), group_length_));
      }
      if (packing_ != Packing::compressed_tensors) {
        whole.weights = weights_.read<std::uint32_t>(
            0, packing_ == Packing::awq
                   ? row_words * columns()
                   : static_cast<std::size_t>(rows()) * divide_up(columns(), word_codes));
      }
      whole_ = std::make_shared<Whole>(std::move(whole));
      rows_left_ = rows();
    }
    rows_left_ -= static_cast<std::int64_t>(row_count);
    return rows_left_ > 0 ? whole_ : std::move(whole_);
  }

  Packing packing_;
  int zero_bias_;
  int group_length_;
  Location weights_, zeros_;
  Source scales_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Whole> whole_;
  mutable std::int64_t rows_left_ = 0;
};

// A checkpoint may give each module its own bits, which its shape shows.
Source packed_matrix(const StoredModule& module, const IntegerParts& parts) {
  const bool has_8_bits = parts.packing != Packing::awq &&
                          parts.weights.shape == parts.packed_shape(module.rows, module.columns, 8);
  return has_8_bits ? PackedMatrix<8>::make(module, parts) : PackedMatrix<4>::make(module, parts);
}

}  // namespace

Source linear_weights(const StoredTensors& tensors, const Quantisation& quantisation,
                      const std::string& name, int rows, int columns) {
  using enum Packing;
  const StoredModule module{tensors, name, rows, columns};
  if (module.find("pre_quant_scale"))
    unsupported("scaled inputs (", quote(name + ".pre_quant_scale"), ")");
  if (module.find("biases")) unsupported("MLX checkpoints");

  if (const StoredTensor* words = module.find("qweight")) {
    const bool is_awq = words->shape == Shape{columns, divide_up(rows, 8)};
    return packed_matrix(module, {is_awq ? awq : gptq, *words, module["scales"], &module["qzeros"],
                                  module.find("g_idx"), is_awq ? 0 : quantisation.gptq_zero_bias});
  }
  if (const StoredTensor* packed = module.find("weight_packed")) {
    if (packed->type == "U8") {
      module["weight_scale"].of_type("F8_E4M3");  // MXFP4 differs here, and has no global scale.
      return std::make_shared<Nvfp4Matrix>(module, *packed, module["weight_global_scale"], true);
    }
    return packed_matrix(module, {compressed_tensors, *packed, module["weight_scale"],
                                  module.find("weight_zero_point"), module.find("weight_g_idx")});
  }
  const StoredTensor& weights = module["weight"];
  if (weights.type == "F8_E4M3" || weights.type == "I8") return ByteMatrix::make(module);
  if (weights.type == "U8" && module.find("weight_scale_2")) {
    return std::make_shared<Nvfp4Matrix>(module, weights, module["weight_scale_2"], false);
  }
  weights.float_type();  // A packed type has another shape too, but its name says more.
  return weights.of_shape({rows, columns}).floats(rows, columns);
}

}  // namespace weir::checkpoint
