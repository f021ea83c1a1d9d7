#include "checkpoint/float_matrix.h"

#include <algorithm>
#include <array>

#include "base/half.h"

namespace weir::checkpoint {
namespace {

class FloatMatrix : public MatrixSource {
 public:
  FloatMatrix(Location start, FloatType type, int rows, int columns)
      : MatrixSource(rows, columns, type), start_(std::move(start)) {}

  void read(int first_row, std::span<float> out) const override {
    const std::uint64_t first = static_cast<std::uint64_t>(first_row) * columns();
    switch (exact_type()) {
      case FloatType::f32: return start_.read(first * sizeof(float), out);
      case FloatType::f16: return widen<F16>(first, out);
      case FloatType::bf16: return widen<BF16>(first, out);
    }
  }

 private:
  template <class Half>
  void widen(std::uint64_t first, std::span<float> out) const {
    std::array<Half, 32768> buffer;  // Long enough to hide a system call, and still in the cache.
    for (std::size_t done = 0; done < out.size(); done += buffer.size()) {
      const std::span halves(buffer.data(), std::min(buffer.size(), out.size() - done));
      start_.read((first + done) * sizeof(Half), halves);
      std::ranges::transform(halves, &out[done], [](Half half) { return to_float(half); });
    }
  }

  Location start_;
};

}  // namespace

std::shared_ptr<const MatrixSource> float_matrix(Location start, FloatType type, int rows,
                                                 int columns) {
  return std::make_shared<FloatMatrix>(std::move(start), type, rows, columns);
}

}  // namespace weir::checkpoint
