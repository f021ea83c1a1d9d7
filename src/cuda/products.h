#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cuda/context.h"
#include "cuda/packing.h"
#include "cuda/prompt_products.h"

namespace weir::cuda {

/// Plans and launches the operations that are made of products.
class Products {
 public:
  /// `multiprocessors` decides where the wide kernels take over. It changes no result.
  Products(Context& context, Scratch& scratch, int multiprocessors)
      : context_(context), scratch_(scratch), multiprocessors_(multiprocessors) {}

  /// From now on, long segments go through the library where `autotune` has it win, or with none,
  /// wherever they can. Both must outlast this.
  void use(Cublas& library, AutotuneCache* autotune);

  /// With `gates`, the input is silu(gates) ⊙ x.
  void project(const ops::Input& input, std::span<const ops::Projection> projections,
               const float* gates = nullptr);
  void feed_forward(const ops::Input& input, const ops::FeedForward& weights, ops::Rows residual);
  void mix_experts(const ops::Input& input, const ops::Experts& weights, ops::Rows residual);

 private:
  void project_on_kernels(const ops::Input& input, std::span<const ops::Projection> projections,
                          const float* gates);
  const ExpertTable& table_of(const ops::Experts& weights);
  bool prefers_wide(Arithmetic arithmetic, std::span<const Target> targets) const;
  void encode(EncodeArgs args, int rows, int columns);
  void multiply(Arithmetic arithmetic, std::span<const Target> targets, bool wide, int columns,
                const VisitRun* runs, int run_count);

  Context& context_;
  Scratch& scratch_;
  Scratch encoded_{context_};
  int multiprocessors_;
  std::optional<PromptProducts> prompts_;
  std::vector<ops::Projection> untaken_;
  std::vector<std::size_t> offsets_;
  std::vector<Target> targets_;
};

}  // namespace weir::cuda
