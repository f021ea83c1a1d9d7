#pragma once

#include <memory>
#include <span>
#include <string>

#include "cuda/context.h"
#include "cuda/cublas_api.h"

namespace weir::cuda {

/// NVIDIA's library of matrix products, at work in a context's queue.
class Cublas {
 public:
  /// out (+)= inputs · weightsᵀ, with each matrix row by row.
  struct Product {
    const Half* weights;  ///< [rows][columns] of bf16.
    const Half* inputs;   ///< [tokens][columns], likewise. Every row of both is aligned.
    float* out;           ///< [tokens][stride], of which `rows` are written.
    int rows;
    int columns;
    int tokens;
    int stride;
    bool add;
  };

  static constexpr std::uint32_t out_alignment = 16;  ///< Of each row of `out`.

  /// Opens the first of the libraries that is there. Throws an Error of kind `resources` that says
  /// why, if none will do.
  Cublas(std::shared_ptr<Context> context, std::span<const std::string> libraries);

  const std::string& name() const { return name_; }  ///< "cuBLASLt 13.0.2"

  /// The same sizes give the same bits. Throws an Error of kind `resources`, and does nothing, if
  /// the library has no way or no memory for it.
  void multiply(const Product& product, std::span<std::byte> workspace);

 private:
  template <class Object>
  using Owned = std::shared_ptr<std::remove_pointer_t<Object>>;

  template <class Object, class... Parameters>
  Owned<Object> make(cublas::Status (*create)(Object*, Parameters...),
                     cublas::Status (*destroy)(Object), std::type_identity_t<Parameters>... values);
  void check(cublas::Status status);

  std::shared_ptr<Context> context_;
  cublas::Api api_{};
  std::string name_ = "cuBLASLt";
  Owned<cublas::Handle> handle_;
  Owned<cublas::Operation> operation_;
  Owned<cublas::Preference> preference_;
};

}  // namespace weir::cuda
