// Products with imported weights: against an f64 oracle, with equal bits on every instruction set.
// tests/python/test_imported.py runs each real format from its file.

#include <numeric>

#include "cpu/formats/packed_matrix.h"
#include "cpu/on_every_device.h"
#include "support/codings.h"
#include "weights/coded_source.h"

namespace weir::cpu {
namespace {

using Sub = Coding::SubScale;
using Offset = Coding::Offset;
using test::codings;

class RandomCodes final : public CodedSource {
 public:
  RandomCodes(test::Random& random, const Coding& how, int height, int width,
              std::vector<int> order = {})
      : CodedSource(height, width, how, {std::move(order)}), stored_(height, CodedRow(how, width)) {
    const int last_code = (1 << how.bits) - 1;
    const int last_sub = how.sub_scale == Sub::uint4 ? 15 : 255;
    for (int r = 0; r < height; ++r) {
      CodedRow& row = stored_[r];
      // The first rows hold one code throughout, which is where a 16-bit sum would overflow.
      for (int c = 0; c < width; ++c) {
        row.codes[c] = r < 8 ? r & last_code : r == 8 ? last_code : random.between(0, last_code);
      }
      for (float& scale : row.scales) scale = std::ldexp(2 * random.between(-60, 60) + 1, -12);
      for (float& offset : row.offsets) offset = random.between(0, 15);
      if (how.offset == Offset::minimum) {
        for (float& offset : row.offsets) offset /= 256;
      }
      for (std::uint8_t& sub : row.sub_scales) sub = random.between(0, last_sub);
      for (std::uint8_t& sub : row.sub_offsets) sub = random.between(0, last_sub & 127);
    }
  }

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    std::copy_n(stored_.begin() + first_row, out.size(), out.begin());
  }

 private:
  std::vector<CodedRow> stored_;
};

/// Whole numbers times a power of two, with the largest code in each 32 that the kernel will see
/// together. They round to 8 bits without loss, so the oracle can be held to f32's own precision.
std::vector<float> exact_inputs(test::Random& random, int tokens, const CodedSource& matrix) {
  const int width = matrix.columns();
  const int limit = choose_layout(matrix, ops::WeightFormat::imported)->description.coding.limit;
  std::vector<float> x(tokens * width);
  for (int t = 0, power = 0; t < tokens; ++t) {
    for (int c = 0; c < width; ++c) {
      if (c % 32 == 0) power = random.between(-8, -5);
      const int code = t == 2                  ? -limit
                       : c % 32 == 0 || t == 1 ? limit
                                               : random.between(-limit, limit);
      const int column = matrix.basis().order.empty() ? c : matrix.basis().order[c];
      x[t * width + column] = std::ldexp(code, power);
    }
  }
  return x;
}

std::vector<float> project(ops::Device& device, const ops::Matrix& matrix, ops::Rows x) {
  std::vector<float> out(x.count * matrix.rows, NAN);
  device.project({x}, {{&matrix, test::rows_of(out, x.count)}});
  return out;
}

void check(test::Random& random, const CodedSource& matrix, int tokens) {
  const int width = matrix.columns();
  std::vector<float> x = exact_inputs(random, tokens, matrix);
  std::vector<float> weights(matrix.size());
  matrix.read(0, weights);
  std::vector<double> oracle;
  for (int t = 0; t < tokens; ++t) {
    for (int r = 0; r < matrix.rows(); ++r) {
      const std::vector<double> row(&x[t * width], &x[t * width] + width);
      oracle.push_back(std::inner_product(row.begin(), row.end(), &weights[r * width], 0.0));
    }
  }
  const std::vector<float> result = test::on_every_device([&](ops::Device& device) {
    const auto packed = device.pack(matrix, ops::WeightFormat::imported);
    std::vector<float> together = project(device, *packed, test::rows_of(x, tokens));
    const int last = tokens - 1;
    EXPECT_TRUE(test::same_bits(project(device, *packed, {&x[last * width], 1, width}),
                                std::span(together).last(matrix.rows())));
    return together;
  });
  EXPECT_LT(test::relative_error(result, oracle), 2e-6);
}

TEST(Imported, EveryCodingMatchesTheOracleAtRaggedShapes) {
  test::Random random(1);
  for (const Coding& coding : codings) {
    for (const auto [tokens, rows, columns] : {std::array{2, 64, 512},
                                               {3, 33, 576},
                                               {4, 9, 288},
                                               {5, 17, 48},
                                               {6, 9, 64},
                                               {7, 40, 960},
                                               {13, 9, 256},
                                               {145, 32, 32}}) {
      SCOPED_TRACE(testing::Message()
                   << coding.name << ": " << tokens << " x " << rows << " x " << columns);
      check(random, RandomCodes(random, coding, rows, columns), tokens);
    }
  }
}

TEST(Imported, EachMatrixOfAnInputMeetsItInItsOwnColumnOrder) {
  test::Random random(2);
  std::vector<int> order(320);
  for (int i = 0; i < 320; ++i) order[i] = i * 77 % 320;
  const RandomCodes shuffled(random, codings[3], 40, 320, order);
  check(random, shuffled, 3);

  const RandomCodes plain(random, codings[3], 40, 320);
  std::vector<float> x = random.normals(320);
  test::on_every_device([&](ops::Device& device) {
    const auto first = device.pack(plain, ops::WeightFormat::imported);
    const auto second = device.pack(shuffled, ops::WeightFormat::imported);
    std::vector<float> out(80);
    device.project({test::rows_of(x, 1)},
                   {{first.get(), {&out[0], 1, 40}}, {second.get(), {&out[40], 1, 40}}});
    EXPECT_TRUE(
        test::same_bits(project(device, *second, test::rows_of(x, 1)), std::span(out).last(40)));
    return out;
  });
}

}  // namespace
}  // namespace weir::cpu
