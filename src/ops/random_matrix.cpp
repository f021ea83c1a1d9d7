#include "ops/random_matrix.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/math.h"
#include "weights/rotated_source.h"

namespace weir::ops {
namespace {

class RandomFloats final : public MatrixSource {
 public:
  RandomFloats(std::uint64_t key, int rows, int columns, FloatType type)
      : MatrixSource(rows, columns, type), key_(key) {}

  void read(int first_row, std::span<float> out) const override {
    const float size = 2 / std::sqrt(static_cast<float>(columns()));
    std::uint64_t index = std::uint64_t{1} * first_row * columns();
    for (float& value : out) {
      value = size * noise(key_, index++);
      if (exact_type() == FloatType::f16) value = to_float(round_to<F16>(value));
      if (exact_type() == FloatType::bf16) value = to_float(round_to<BF16>(value));
    }
  }

 private:
  std::uint64_t key_;
};

class RandomCodes final : public CodedSource {
 public:
  RandomCodes(std::uint64_t key, int rows, int columns, const WeightKind& kind)
      : CodedSource(
            rows, columns, kind.coding,
            {kind.shuffled ? shuffle(key, columns) : Order(), rotation(kind.rotation, columns)}),
        key_(key) {}

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    using enum Coding::SubScale;
    const Coding& how = coding();
    for (CodedRow& row : out) {
      auto pick = [key = math::random_bits(key_, first_row++), i = 0](int count) mutable {
        return static_cast<int>(math::random_bits(key, i++) % count);
      };
      for (int c = 0; c < columns(); ++c) row.codes[c] = pick(1 << how.bits);
      const int power = how.sub_scale == e4m3_divided ? 6 : how.sub_scale == none ? -10 : -15;
      for (float& scale : row.scales) scale = std::ldexp(2 * pick(64) - 63, power - how.bits);
      for (float& offset : row.offsets) {
        if (how.offset == Coding::Offset::zero_point) offset = pick(16);
        if (how.offset == Coding::Offset::minimum) offset = std::ldexp(pick(32), power);
      }
      const bool floats = how.sub_scale == e4m3 || how.sub_scale == e4m3_divided;
      for (std::uint8_t& sub : row.sub_scales) {
        if (how.sub_scale != none)
          sub = floats ? pick(0x60) : pick(how.sub_scale == uint4 ? 16 : 256);
      }
      for (std::uint8_t& sub : row.sub_offsets) {
        if (how.has_sub_offsets()) sub = pick(how.sub_scale == uint4 ? 16 : 128);
      }
    }
  }

 private:
  using Order = std::vector<int>;

  static Order shuffle(std::uint64_t key, int columns) {
    Order order(columns);
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < columns; ++i) std::swap(order[i], order[math::random_bits(key, i) % i]);
    return order;
  }

  static std::shared_ptr<const InputRotation> rotation(int block, int columns) {
    if (block == 0) return nullptr;
    std::vector<float> signs(columns);
    for (int i = 0; i < columns; ++i) signs[i] = noise(block, i) < 0 ? -1 : 1;
    return std::make_shared<InputRotation>(InputRotation{block, std::move(signs)});
  }

  std::uint64_t key_;
};

class RandomQ4 final : public RotatedSource {
 public:
  RandomQ4(std::uint64_t key, int bits, int rows, int columns)
      : RotatedSource(bits, rows, columns), key_(key) {}

  RotatedRows read_rotated(int first_row, int count) const override {
    RotatedRows out(bits(), count, columns());
    std::ranges::fill(out.block_scales, 1.5e-4F / std::sqrt(static_cast<float>(columns())));
    auto group_scale = out.group_scales.begin();
    for (int row = 0; row < count; ++row) {
      const std::uint64_t key = math::random_bits(key_, first_row + row);
      for (int column = 0; column < out.padded_columns; ++column) {
        const auto draw = static_cast<int>(math::random_bits(key, column) >> 40);
        out.set_code(row, column, draw % 16 - 8);
        if (column % group_columns > 0) continue;
        *group_scale++ = static_cast<std::int8_t>((127 - draw / 32 % 48) * (draw & 16 ? -1 : 1));
      }
    }
    return out;
  }

 private:
  std::uint64_t key_;
};

}  // namespace

float noise(std::uint64_t key, std::uint64_t index) {
  return static_cast<float>(math::random_bits(key, index) >> 40) * 0x1p-23F - 1;
}

std::unique_ptr<MatrixSource> random_matrix(const WeightKind& kind, int rows, int columns,
                                            std::uint64_t key) {
  if (kind.format == WeightFormat::imported)
    return std::make_unique<RandomCodes>(key, rows, columns, kind);
  return std::make_unique<RandomFloats>(key, rows, columns, kind.type);
}

std::unique_ptr<MatrixSource> random_q4(int bits, int rows, int columns, std::uint64_t key) {
  return std::make_unique<RandomQ4>(key, bits, rows, columns);
}

}  // namespace weir::ops
