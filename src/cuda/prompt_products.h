#pragma once

#include <functional>
#include <vector>

#include "cuda/autotune_cache.h"
#include "cuda/cublas.h"
#include "cuda/packing.h"

namespace weir::cuda {

/// The products of long segments, through cuBLASLt. The weights are unpacked to bf16 for each call,
/// a band of rows at a time, so they are only ever stored in the kernels' own layout.
///
/// Each segment is multiplied by itself, and only its own length has a say in how. So a reply's
/// bits do not change when a prompt shares its step.
class PromptProducts {
 public:
  /// One projection. With `gates`, the input is silu(gates) ⊙ x.
  struct Product {
    Product rows(int first, int count) const;

    ops::Input input;
    const float* gates;
    ops::Projection to;
  };

  using Route = std::function<void(const Product&)>;

  /// The most that it holds besides `encoded`.
  static std::size_t working_bytes(const Gpu& gpu);

  /// `own` runs a product on Weir's kernels. With no `autotune`, the library is taken to win.
  PromptProducts(Context& context, Scratch& encoded, Cublas& library, AutotuneCache* autotune,
                 Route own)
      : context_(context),
        encoded_(encoded),
        library_(library),
        autotune_(autotune),
        own_(std::move(own)) {}

  /// Does the whole product if the library is to have any of it. Its output must not be its input.
  bool take(const Product& product);

 private:
  bool wins(const Product& segment);
  bool is_faster(Product product);
  void multiply(const Product& product, std::span<const ops::Segment> segments);

  Context& context_;
  Scratch& encoded_;
  Cublas& library_;
  AutotuneCache* autotune_;
  Route own_;
  Scratch scratch_{context_};
  std::vector<ops::Segment> won_;
};

}  // namespace weir::cuda
