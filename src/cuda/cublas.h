#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "cuda/context.h"
#include "cuda/cublas_api.h"

namespace weir::cuda {

/// NVIDIA's library of matrix products, at work in a context's queue.
class Cublas {
 public:
  /// Of out [tokens][rows] = inputs [tokens][columns] · weights [rows][columns]ᵀ. Both factors are
  /// of bf16, and each of their rows is aligned.
  struct Shape {
    int rows;
    int columns;
    int tokens;

    auto operator<=>(const Shape&) const = default;
  };

  static constexpr std::uint32_t out_alignment = 16;  ///< Of each row of `out`.

  /// Opens the first of the libraries that is there. Throws an Error of kind `resources` that says
  /// why, if none will do.
  Cublas(std::shared_ptr<Context> context, std::span<const std::string> libraries);

  const std::string& name() const { return name_; }  ///< "cuBLASLt 13.0.2"

  bool has_kernel(const Shape& shape) { return plan(shape).has_value(); }

  /// Only if it has a kernel. The same shape gives the same bits. Throws an Error of kind
  /// `resources` if the library refuses.
  void multiply(const Shape& shape, const void* weights, const void* inputs, float* out, bool add);

 private:
  template <class Object>
  using Owned = std::shared_ptr<std::remove_pointer_t<Object>>;

  template <class Object, class... Parameters>
  Owned<Object> make(cublas::Status (*create)(Object*, Parameters...),
                     cublas::Status (*destroy)(Object), std::type_identity_t<Parameters>... values);
  void check(cublas::Status status);
  std::size_t workspace_bytes() const;

  struct Plan {
    Owned<cublas::Layout> weights, inputs, out;
    cublas::Algorithm algorithm;
  };

  const std::optional<Plan>& plan(const Shape& shape);

  std::shared_ptr<Context> context_;
  cublas::Api api_{};
  std::string name_ = "cuBLASLt";
  Owned<cublas::Handle> handle_;
  Owned<cublas::Operation> operation_;
  Owned<cublas::Preference> preference_;
  std::map<Shape, std::optional<Plan>> plans_;
  std::shared_ptr<std::byte> workspace_;
};

}  // namespace weir::cuda
