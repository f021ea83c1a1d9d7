#pragma once

#include <span>
#include <vector>

#include "cuda/cublas.h"
#include "cuda/product.h"

namespace weir::cuda {

/// The runs of visits that routing has left on the device.
struct Routing {
  const VisitRun* runs = nullptr;
  int run_count = 0;
  int run_length = 0;
  const Visit* visits = nullptr;  ///< If the inputs are by token.
  bool settled = false;           ///< An earlier product has read them.
};

/// Chooses the routes of products, and launches those that have their inputs.
class Multiplier {
 public:
  /// `library` may be null.
  Multiplier(Context& context, Cublas* library, int multiprocessors, bool warpgroups, bool fuses)
      : context_(context),
        library_(library),
        multiprocessors_(multiprocessors),
        warpgroups_(warpgroups),
        fuses_(fuses) {}

  /// For the rows of a segment of this length.
  Route route(const Product& product, int length) const;
  /// Likewise, for all three products of a layer's experts.
  Route route_experts(std::span<const Matrices, 3> roles, int length, int visits_each) const;
  /// The most visits in a run, if an expert has about this many.
  static int run_length(Route route, int visits_each);

  /// Whether the products can make their own inputs from these rows.
  bool fuses(const Activations& from, std::span<const Product> products,
             const Routing& routing) const;
  bool fuses() const { return fuses_; }

  /// `fused` is null if the products have their inputs.
  void multiply(std::span<const Product> products, const Routing& routing = {},
                const Activations* fused = nullptr);

 private:
  bool suits_warpgroups(const Matrices& matrices) const;
  void launch(std::span<const Product* const> products, const Routing& routing,
              const Activations* fused);
  void launch_narrow(ProductArgs args, int blocks, int staged_bytes);
  void launch_fused(FusedArgs args, std::span<const Product* const> products, int blocks,
                    int staged_bytes);
  void launch_warpgroups(ProductArgs args, int staged_bytes);

  Context& context_;
  Cublas* library_;
  int multiprocessors_;
  bool warpgroups_;
  bool fuses_;
  std::vector<const Product*> order_;
};

}  // namespace weir::cuda
