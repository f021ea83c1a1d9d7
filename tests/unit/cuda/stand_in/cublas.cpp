// A libcublasLt for the stand-in, with the rules of NVIDIA's manual for the calls that Weir makes.
// Matrices lie column by column, the work waits in the stream, and the workspace is overwritten.

#include <cstring>
#include <string>
#include <type_traits>

#include "base/half.h"
#include "cuda/cublas_api.h"
#include "stand_in/memory.h"
#include "stand_in/stand_in.h"

namespace weir::cuda::cublas {

struct HandleObject {};

struct OperationObject {
  std::int32_t transpose_a = 0;
};

struct LayoutObject {
  Type type;
  std::uint64_t rows;
  std::uint64_t columns;
  std::uint64_t leading;

  std::size_t element_bytes() const { return type == f32 ? 4 : 2; }
  std::size_t bytes() const { return ((columns - 1) * leading + rows) * element_bytes(); }
};

struct PreferenceObject {
  std::uint64_t workspace = 0;
  std::uint32_t schemes = 7;
  std::uint32_t alignment_c = 256;
  std::uint32_t alignment_d = 256;
};

}  // namespace weir::cuda::cublas

namespace weir::stand_in {

using namespace cuda::cublas;

namespace {

constexpr auto not_initialised = static_cast<Status>(1);
constexpr auto invalid_value = static_cast<Status>(7);
constexpr auto execution_failed = static_cast<Status>(13);
constexpr std::uint64_t algorithm_mark = 0xA160;

template <class T>
Status make(T** out, T object) {
  *out = new T(object);
  return ++counts().objects, success;
}

template <class T>
Status destroy(T* object) {
  return delete object, --counts().objects, success;
}

template <class T>
Status set(T& field, const void* value, std::size_t bytes) {
  if (bytes != sizeof field) return invalid_value;
  return std::memcpy(&field, value, bytes), success;
}

Status check_shapes(Operation operation, Layout a, Layout b, Layout c, Layout d) {
  const bool flipped = operation->transpose_a == transposed;
  if ((flipped ? a->columns : a->rows) != c->rows || (flipped ? a->rows : a->columns) != b->rows ||
      b->columns != c->columns || c->rows != d->rows || c->columns != d->columns) {
    return invalid_value;
  }
  return a->type == bf16 && b->type == bf16 && c->type == f32 && d->type == f32 ? success
                                                                                : not_supported;
}

bool is_aligned(const void* memory, const LayoutObject& layout, std::uint64_t bytes) {
  return (offset_of(memory) | layout.leading * layout.element_bytes()) % bytes == 0;
}

struct Operand {
  const void* address;
  LayoutObject layout;

  template <class T>
  T* on_host() const {
    return reinterpret_cast<T*>(translate(address, layout.bytes()));
  }
};

/// D = alpha op(A) B + beta C. With a beta of 0, C is not read.
std::string multiply(bool flipped, float alpha, const Operand& a, const Operand& b, float beta,
                     const Operand& c, const Operand& d) {
  const BF16* left = a.on_host<BF16>();
  const BF16* right = b.on_host<BF16>();
  const float* before = c.on_host<float>();
  auto* after = d.on_host<float>();
  if (!left || !right || !before || !after) return "an access outside device memory by cuBLASLt";
  const std::uint64_t row_step = flipped ? a.layout.leading : 1;
  const std::uint64_t column_step = flipped ? 1 : a.layout.leading;
  for (std::uint64_t j = 0; j < d.layout.columns; ++j) {
    for (std::uint64_t i = 0; i < d.layout.rows; ++i) {
      float sum = 0;
      for (std::uint64_t k = 0; k < b.layout.rows; ++k) {
        sum += to_float(left[i * row_step + k * column_step]) *
               to_float(right[k + j * b.layout.leading]);
      }
      after[i + j * d.layout.leading] =
          alpha * sum + (beta == 0 ? 0 : beta * before[i + j * c.layout.leading]);
    }
  }
  return {};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Status cublasLtCreate(Handle* handle) { return has_context() ? make(handle, {}) : not_initialised; }
Status cublasLtDestroy(Handle handle) { return destroy(handle); }
Status cublasLtGetProperty(int part, int* value) { return *value = part == 0 ? 13 : 0, success; }

Status cublasLtMatmulDescCreate(Operation* operation, Compute compute, Type scale) {
  return compute == compute_f32 && scale == f32 ? make(operation, {}) : not_supported;
}

Status cublasLtMatmulDescSetAttribute(Operation operation, Setting setting, const void* value,
                                      std::size_t bytes) {
  return setting == transpose_a ? set(operation->transpose_a, value, bytes) : invalid_value;
}

Status cublasLtMatmulDescDestroy(Operation operation) { return destroy(operation); }

Status cublasLtMatrixLayoutCreate(Layout* layout, Type type, std::uint64_t rows,
                                  std::uint64_t columns, std::int64_t leading) {
  if (rows == 0 || columns == 0 || leading < static_cast<std::int64_t>(rows)) return invalid_value;
  return make(layout, {type, rows, columns, static_cast<std::uint64_t>(leading)});
}

Status cublasLtMatrixLayoutDestroy(Layout layout) { return destroy(layout); }
Status cublasLtMatmulPreferenceCreate(Preference* preference) { return make(preference, {}); }

Status cublasLtMatmulPreferenceSetAttribute(Preference preference, Wish wish, const void* value,
                                            std::size_t bytes) {
  switch (wish) {
    case workspace_bytes: return set(preference->workspace, value, bytes);
    case reduction_schemes: return set(preference->schemes, value, bytes);
    case alignment_of_c: return set(preference->alignment_c, value, bytes);
    case alignment_of_d: return set(preference->alignment_d, value, bytes);
  }
  return invalid_value;
}

Status cublasLtMatmulPreferenceDestroy(Preference preference) { return destroy(preference); }

/// Its one algorithm counts on all the workspace and alignment that it was promised.
Status cublasLtMatmulAlgoGetHeuristic(Handle, Operation operation, Layout a, Layout b, Layout c,
                                      Layout d, Preference preference, int wanted,
                                      Suggestion* suggestions, int* found) {
  if (wanted < 1) return invalid_value;
  if (settings().broken == "cublasLtMatmulAlgoGetHeuristic") return not_supported;
  if (const Status status = check_shapes(operation, a, b, c, d); status != success) return status;
  suggestions[0] = {{{algorithm_mark, preference->workspace, preference->alignment_c,
                      preference->alignment_d, d->rows, d->columns, b->rows}},
                    preference->workspace};
  return *found = 1, success;
}

Status cublasLtMatmul(Handle, Operation operation, const void* alpha, const void* a,
                      Layout a_layout, const void* b, Layout b_layout, const void* beta,
                      const void* c, Layout c_layout, void* d, Layout d_layout,
                      const Algorithm* algorithm, void* workspace, std::size_t room,
                      cuda::driver::Stream stream) {
  const Status status = check_shapes(operation, a_layout, b_layout, c_layout, d_layout);
  if (status != success) return status;
  const auto& [mark, needed, c_alignment, d_alignment, m, n, k, unused] = algorithm->data;
  if (mark != algorithm_mark || room < needed || offset_of(workspace) % 256 != 0 ||
      (c == d && c_layout->leading != d_layout->leading)) {
    return invalid_value;
  }
  if (m != d_layout->rows || n != d_layout->columns || k != b_layout->rows ||
      !is_aligned(a, *a_layout, 256) || !is_aligned(b, *b_layout, 256) ||
      !is_aligned(c, *c_layout, c_alignment) || !is_aligned(d, *d_layout, d_alignment)) {
    return not_supported;
  }
  if (settings().broken == "cublasLtMatmul, loudly") return execution_failed;
  const auto work = [=, flipped = operation->transpose_a == transposed,
                     times = *static_cast<const float*>(alpha),
                     kept = *static_cast<const float*>(beta), left = Operand{a, *a_layout},
                     right = Operand{b, *b_layout}, before = Operand{c, *c_layout},
                     after = Operand{d, *d_layout}]() -> std::string {
    std::byte* scribbled = translate(workspace, room);
    if (!scribbled) return "a workspace outside device memory";
    std::memset(scribbled, 0xFF, room);
    if (settings().broken == "cublasLtMatmul") return {};
    return multiply(flipped, times, left, right, kept, before, after);
  };
  ++counts().library_products;
  return enqueue(stream, work) ? success : execution_failed;
}

}  // extern "C"
#pragma GCC visibility pop

#define WEIR_CHECK(name, symbol, ...) \
  static_assert(std::is_same_v<decltype(&(symbol)), decltype(Api::name)>);
WEIR_CUBLAS(WEIR_CHECK)

}  // namespace weir::stand_in
