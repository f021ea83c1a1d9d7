#include "cuda/cublas.h"

#include <dlfcn.h>

#include "base/error.h"

namespace weir::cuda {
namespace {

cublas::Api find_cublas(std::span<const std::string> libraries) {
  std::string names;
  for (const std::string& library : libraries) {
    names += concat(names.empty() ? "" : " or ", library);
    void* const handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle) continue;
    const auto find = [&]<class Function>(const char* symbol, Function& function) {
      function = reinterpret_cast<Function>(::dlsym(handle, symbol));
      if (!function) fail(ErrorKind::resources, library, " has no ", symbol);
    };
    cublas::Api api{};
#define WEIR_BIND(name, symbol, ...) find(#symbol, api.name);
    WEIR_CUBLAS(WEIR_BIND)
#undef WEIR_BIND
    return api;
  }
  fail(ErrorKind::resources, "there is no ", names, " on the library path");
}

}  // namespace

template <class Object, class... Parameters>
Cublas::Owned<Object> Cublas::make(cublas::Status (*create)(Object*, Parameters...),
                                   cublas::Status (*destroy)(Object),
                                   std::type_identity_t<Parameters>... values) {
  Object object = nullptr;
  check(create(&object, values...));
  return {object, destroy};
}

Cublas::Cublas(std::shared_ptr<Context> context, std::span<const std::string> libraries)
    : context_(std::move(context)), api_(find_cublas(libraries)) {
  for (int part = 0; part < cublas::version_parts; ++part) {
    int number = 0;
    api_.version(part, &number);
    name_ += concat(part == 0 ? ' ' : '.', number);
  }
  context_->gpu.enter();
  cublas::Handle handle = nullptr;
  if (const cublas::Status status = api_.create(&handle); status != cublas::success) {
    fail(ErrorKind::resources, name_, " does not start (status ", static_cast<int>(status), ')');
  }
  handle_ = {handle, [this](cublas::Handle own) {
               context_->gpu.enter();
               api_.destroy(own);
             }};
  operation_ =
      make(api_.create_operation, api_.destroy_operation, cublas::compute_f32, cublas::f32);
  check(api_.set_operation(operation_.get(), cublas::transpose_a, &cublas::transposed,
                           sizeof cublas::transposed));
  preference_ = make(api_.create_preference, api_.destroy_preference);
  for (const auto& [wish, value] :
       {std::pair(cublas::reduction_schemes, cublas::reduce_in_workspace),
        {cublas::alignment_of_c, out_alignment},
        {cublas::alignment_of_d, out_alignment}}) {
    check(api_.set_preference(preference_.get(), wish, &value, sizeof value));
  }
}

/// The library reads a matrix column by column, so it sees each of ours transposed, and is asked
/// for outᵀ = (weightsᵀ)ᵀ · inputsᵀ.
void Cublas::multiply(const Product& product, std::span<std::byte> workspace) {
  const driver::Stream stream = context_->queue.lend_stream();
  const auto layout = [&](cublas::Type type, int count, int width, int stride) {
    return make(api_.create_layout, api_.destroy_layout, type, width, count, stride);
  };
  const auto a = layout(cublas::bf16, product.rows, product.columns, product.columns);
  const auto b = layout(cublas::bf16, product.tokens, product.columns, product.columns);
  const auto c = layout(cublas::f32, product.tokens, product.rows, product.stride);

  const std::uint64_t room = workspace.size();
  check(api_.set_preference(preference_.get(), cublas::workspace_bytes, &room, sizeof room));
  cublas::Suggestion best{};
  int found = 0;
  check(api_.suggest(handle_.get(), operation_.get(), a.get(), b.get(), c.get(), c.get(),
                     preference_.get(), 1, &best, &found));
  check(found == 0 ? cublas::not_supported : best.status);

  const float alpha = 1;
  const float beta = product.add ? 1 : 0;
  check(api_.multiply(handle_.get(), operation_.get(), &alpha, product.weights, a.get(),
                      product.inputs, b.get(), &beta, product.out, c.get(), product.out, c.get(),
                      &best.algorithm, workspace.data(), room, stream));
}

void Cublas::check(cublas::Status status) {
  if (status == cublas::success) return;
  if (status == cublas::out_of_memory || status == cublas::not_supported) {
    fail(ErrorKind::resources, name_, " has no ",
         status == cublas::out_of_memory ? "memory" : "kernel",
         " for a product; set WEIR_CUBLASLT=0 to do without it");
  }
  context_->gpu.give_up(concat(name_, " gave status ", static_cast<int>(status)));
}

}  // namespace weir::cuda
