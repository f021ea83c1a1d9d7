#include "cuda/cublas.h"

#include "base/error.h"
#include "os/process.h"

namespace weir::cuda {
namespace {

constexpr std::size_t max_plans = 1024;

cublas::Api find_cublas(std::span<const std::string> libraries) {
  std::string names;
  for (const std::string& library : libraries) {
    names += concat(names.empty() ? "" : " or ", library);
    void* const handle = system::load_library(library);
    if (!handle) continue;
    const auto find = [&]<class Function>(const char* symbol, Function& function) {
      function = reinterpret_cast<Function>(system::find_symbol(handle, symbol));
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
  const std::uint64_t room = workspace_bytes();
  check(api_.set_preference(preference_.get(), cublas::workspace_bytes, &room, sizeof room));
  if (!has_kernel({1024, 1024, 128})) check(cublas::not_supported);
  workspace_ = context_->allocate(room);
}

/// The 32 MiB that NVIDIA advises for Hopper.
std::size_t Cublas::workspace_bytes() const { return 16 * context_->gpu.granule(); }

/// The library reads a matrix column by column, so it sees each of ours transposed, and is asked
/// for outᵀ = (weightsᵀ)ᵀ · inputsᵀ.
const std::optional<Cublas::Plan>& Cublas::plan(const Shape& shape) {
  if (const auto found = plans_.find(shape); found != plans_.end()) return found->second;
  if (plans_.size() == max_plans) plans_.clear();
  const auto layout = [&](cublas::Type type, int count, int width) {
    return make(api_.create_layout, api_.destroy_layout, type, width, count, width);
  };
  Plan made{layout(cublas::bf16, shape.rows, shape.columns),
            layout(cublas::bf16, shape.tokens, shape.columns),
            layout(cublas::f32, shape.tokens, shape.rows)};
  cublas::Suggestion best{};
  int found = 0;
  context_->gpu.enter();
  const cublas::Status status =
      api_.suggest(handle_.get(), operation_.get(), made.weights.get(), made.inputs.get(),
                   made.out.get(), made.out.get(), preference_.get(), 1, &best, &found);
  if (status != cublas::not_supported) check(status);
  if (status != cublas::success || found == 0 || best.status != cublas::success)
    return plans_[shape];
  made.algorithm = best.algorithm;
  return plans_[shape] = made;
}

void Cublas::multiply(const Shape& shape, const void* weights, const void* inputs, float* out,
                      bool add) {
  const Plan& how = plan(shape).value();
  const float alpha = 1;
  const float beta = add ? 1 : 0;
  check(api_.multiply(handle_.get(), operation_.get(), &alpha, weights, how.weights.get(), inputs,
                      how.inputs.get(), &beta, out, how.out.get(), out, how.out.get(),
                      &how.algorithm, workspace_.get(), workspace_bytes(),
                      context_->queue.lend_stream()));
}

/// If the GPU itself has failed, the driver says so at the next call.
void Cublas::check(cublas::Status status) {
  if (status == cublas::success) return;
  fail(ErrorKind::resources, name_,
       status == cublas::out_of_memory   ? " has no memory"
       : status == cublas::not_supported ? " has no kernel for this GPU"
                                         : concat(" gives status ", static_cast<int>(status)));
}

}  // namespace weir::cuda
