#include "checkpoint/stored.h"

#include <algorithm>
#include <array>

#include "base/half.h"
#include "checkpoint/damage.h"

namespace weir::checkpoint {
namespace {

class FloatMatrix : public MatrixSource {
 public:
  FloatMatrix(Location start, FloatType type, int rows, int columns)
      : MatrixSource(rows, columns, type), start_(std::move(start)) {}

  void read(int first_row, std::span<float> out) const override {
    const std::uint64_t first = static_cast<std::uint64_t>(first_row) * columns();
    switch (exact_type()) {
      case FloatType::f32: return fetch(first, out);
      case FloatType::f16: return widen<F16>(first, out);
      case FloatType::bf16: return widen<BF16>(first, out);
    }
  }

  void expect(int first_row, int count) const override {
    start_.expect(first_row, count, columns() * bytes_of(exact_type()));
  }

 private:
  template <class T>
  void fetch(std::uint64_t first, std::span<T> out) const {
    start_.file->read(start_.offset + first * sizeof(T), std::as_writable_bytes(out));
  }

  template <class Half>
  void widen(std::uint64_t first, std::span<float> out) const {
    std::array<Half, 32768> buffer;  // Long enough to hide a system call, and still in the cache.
    for (std::size_t done = 0; done < out.size(); done += buffer.size()) {
      const std::span halves(buffer.data(), std::min(buffer.size(), out.size() - done));
      fetch(first + done, halves);
      std::ranges::transform(halves, &out[done], [](Half half) { return to_float(half); });
    }
  }

  Location start_;
};

}  // namespace

std::string describe(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += concat(text.empty() ? "" : ", ", size);
  return concat('[', text, ']');
}

void check_extents(std::vector<Extent> extents, const File& file) {
  std::erase_if(extents, [](const Extent& extent) { return extent.begin == extent.end; });
  std::ranges::sort(extents, {}, &Extent::begin);
  for (std::size_t i = 0; i < extents.size(); ++i) {
    if (i > 0 && extents[i].begin < extents[i - 1].end) {
      damaged("tensors ", quote(extents[i - 1].tensor), " and ", quote(extents[i].tensor),
              " overlap in ", name_of(file.path()));
    }
    if (extents[i].end > file.size()) {
      damaged("tensor ", quote(extents[i].tensor), " in ", name_of(file.path()), " ends at byte ",
              extents[i].end, ", but the file is cut off at ", file.size());
    }
  }
}

Source float_matrix(Location start, FloatType type, int rows, int columns) {
  return std::make_shared<FloatMatrix>(std::move(start), type, rows, columns);
}

}  // namespace weir::checkpoint
