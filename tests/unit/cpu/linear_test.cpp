// Products, the FFN and experts: against an f64 oracle, with equal bits on every instruction set.

#include <numeric>

#include "cpu/on_every_device.h"

namespace weir::cpu {
namespace {

using ops::WeightFormat;
using test::MatrixInMemory;
using Vector = std::vector<double>;

Vector times(const MatrixInMemory& matrix, const Vector& x) {
  Vector out(matrix.rows());
  for (int r = 0; r < matrix.rows(); ++r) {
    out[r] = std::inner_product(x.begin(), x.end(), &matrix.values[r * x.size()], 0.0);
  }
  return out;
}

Vector row_of(ops::Rows rows, int row) { return {rows[row], rows[row + 1]}; }

struct Precision {
  WeightFormat format;
  FloatType type;
  /// Rounding a bell curve costs about 0.5% at 8 bits, for weights and inputs each, and 8% at 4.
  double tolerance;
};

constexpr Precision precisions[] = {
    {WeightFormat::exact, FloatType::f32, 2e-6},  {WeightFormat::exact, FloatType::f16, 2e-6},
    {WeightFormat::exact, FloatType::bf16, 2e-6}, {WeightFormat::q8, FloatType::f32, 0.011},
    {WeightFormat::q4, FloatType::f32, 0.1},
};

TEST(Project, MatchesTheOracleAtRaggedShapes) {
  struct Shape {
    int tokens, rows, columns;
  };
  test::Random random(1);
  for (const Shape shape : {Shape{1, 96, 1024},
                            {2, 70, 576},
                            {3, 33, 960},
                            {4, 40, 128},
                            {5, 64, 300},
                            {6, 31, 17},
                            {7, 48, 384},
                            {13, 16, 200},
                            {150, 35, 64}}) {
    for (const Precision precision : precisions) {
      const MatrixInMemory matrix(random, shape.rows, shape.columns, precision.type);
      std::vector<float> x = random.normals(shape.tokens * shape.columns, 3);
      const std::vector<float> weights = random.normals(shape.columns);
      const ops::Input input{test::rows_of(x, shape.tokens), {weights.data(), 1e-6F}};
      Vector oracle;
      for (int t = 0; t < shape.tokens; ++t) {
        for (const double y : times(matrix, test::normalised(row_of(input.x, t), input.norm))) {
          oracle.push_back(y);
        }
      }
      const std::vector<float> result = test::on_every_device([&](ops::Device& device) {
        const auto packed = device.pack(matrix, precision.format);
        std::vector<float> out(oracle.size(), NAN);
        std::vector<float> sum(oracle.size(), 1);
        device.project(input, {{packed.get(), test::rows_of(out, shape.tokens)},
                               {packed.get(), test::rows_of(sum, shape.tokens), true}});
        for (std::size_t i = 0; i < out.size(); ++i) EXPECT_EQ(sum[i], out[i] + 1);
        return out;
      });
      EXPECT_LT(test::relative_error(result, oracle), precision.tolerance)
          << shape.tokens << " x " << shape.rows << " x " << shape.columns;
    }
  }
}

TEST(Project, RotationKeepsAnOutlierFromDrowningItsBlock) {
  test::Random random(2);
  MatrixInMemory matrix(random, 256, 256);
  std::vector<float> x = random.normals(256);
  x[7] = 100;
  for (int r = 0; r < 256; ++r) matrix.values[r * 256 + 7] = 0;
  const std::vector<float> result = test::on_every_device([&](ops::Device& device) {
    std::vector<float> out(256);
    device.project({test::rows_of(x, 1)},
                   {{device.pack(matrix, WeightFormat::q8).get(), test::rows_of(out, 1)}});
    return out;
  });
  // Without it the step between codes would be 100 / 127, and the error 23%.
  EXPECT_LT(test::relative_error(result, times(matrix, {x.begin(), x.end()})), 0.05);
}

struct Ffn {
  Ffn(test::Random& random, int hidden, int width)
      : gate(random, width, hidden), up(random, width, hidden), down(random, hidden, width) {}

  void add(const Vector& x, double weight, Vector& out) const {
    Vector inner = times(up, x);
    const Vector gates = times(gate, x);
    for (std::size_t i = 0; i < inner.size(); ++i) inner[i] *= test::silu(gates[i]);
    const Vector y = times(down, inner);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] += weight * y[i];
  }

  MatrixInMemory gate, up, down;
};

class Packer {
 public:
  explicit Packer(ops::Device& device) : device_(device) {}
  const ops::Matrix* operator()(const MatrixSource& source) {
    return held_.emplace_back(device_.pack(source, WeightFormat::exact)).get();
  }
  ops::FeedForward operator()(const Ffn& ffn) {
    return {(*this)(ffn.gate), (*this)(ffn.up), (*this)(ffn.down)};
  }

 private:
  ops::Device& device_;
  std::vector<std::unique_ptr<ops::Matrix>> held_;
};

TEST(FeedForward, AddsToItsOwnInput) {
  test::Random random(3);
  const Ffn ffn(random, 40, 100);
  const std::vector<float> x = random.normals(40);
  Vector oracle(x.begin(), x.end());
  ffn.add(Vector(oracle), 1, oracle);
  const std::vector<float> result = test::on_every_device([&](ops::Device& device) {
    std::vector<float> residual = x;
    Packer pack(device);
    device.feed_forward({test::rows_of(residual, 1)}, pack(ffn), test::rows_of(residual, 1));
    return residual;
  });
  EXPECT_LT(test::relative_error(result, oracle), 1e-6);
}

TEST(Experts, MatchTheOracleWithAndWithoutASharedOne) {
  constexpr int hidden = 48, count = 10, active = 3, tokens = 9;
  test::Random random(4);
  std::vector<Ffn> routed;
  routed.reserve(count);
  for (int e = 0; e < count; ++e) routed.emplace_back(random, hidden, 24);
  const Ffn shared(random, hidden, 40);
  const MatrixInMemory router(random, count, hidden);
  const MatrixInMemory shared_gate(random, 1, hidden);
  std::vector<float> x = random.normals(tokens * hidden, 2);

  for (const bool as_qwen3_5 : {true, false}) {
    Vector oracle;
    for (int t = 0; t < tokens; ++t) {
      const Vector input = row_of(test::rows_of(x, tokens), t);
      std::vector<std::pair<double, int>> ranked;
      for (const double logit : times(router, input))
        ranked.emplace_back(std::exp(logit), ranked.size());
      std::sort(ranked.rbegin(), ranked.rend());
      double total = 0;
      for (int i = 0; i < (as_qwen3_5 ? active : count); ++i) total += ranked[i].first;
      Vector out = input;
      for (int i = 0; i < active; ++i)
        routed[ranked[i].second].add(input, ranked[i].first / total, out);
      if (as_qwen3_5) shared.add(input, test::sigmoid(times(shared_gate, input)[0]), out);
      oracle.insert(oracle.end(), out.begin(), out.end());
    }
    const std::vector<float> result = test::on_every_device([&](ops::Device& device) {
      Packer pack(device);
      std::vector<ops::FeedForward> packed;
      packed.reserve(count);
      for (const Ffn& ffn : routed) packed.push_back(pack(ffn));
      std::vector<float> residual = x;
      const ops::Rows rows = test::rows_of(residual, tokens);
      device.mix_experts({rows},
                         {pack(router), packed, active, as_qwen3_5,
                          as_qwen3_5 ? pack(shared_gate) : nullptr, pack(shared)},
                         rows);
      return residual;
    });
    EXPECT_LT(test::relative_error(result, oracle), 1e-6);
  }
}

}  // namespace
}  // namespace weir::cpu
