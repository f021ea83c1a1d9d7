#pragma once

#include <span>
#include <vector>

#include "cuda/encoder.h"
#include "cuda/multiplier.h"

namespace weir::cuda {

/// The operations that are made of products.
///
/// A step's rows are taken in parts: neighbouring segments whose products take the same routes. So
/// a reply's bits do not change when a prompt shares its step.
class Products {
 public:
  Products(Context& context, Scratch& scratch, Multiplier multiplier)
      : context_(context), scratch_(scratch), multiplier_(std::move(multiplier)) {}

  /// What is done to an input that has no norm.
  enum class Before { nothing, silu };

  void project(const ops::Input& input, std::span<const ops::Projection> projections,
               Before before = Before::nothing);
  void feed_forward(const ops::Input& input, const ops::FeedForward& weights, ops::Rows residual);
  void mix_experts(const ops::Input& input, const ops::Experts& weights, ops::Rows residual);

 private:
  /// Rows of a step, and the length of one of their segments.
  struct Part {
    int first;
    int count;
    int length;

    ops::Rows of(const ops::Rows& rows) const { return {rows[first], count, rows.width}; }
    Activations of(const ops::Input& input) const {
      return {.x = of(input.x), .norm = input.norm, .count = count};
    }
  };

  /// `alike(a, b)` says whether segments of these two lengths may share a part.
  template <class Alike, class Take>
  static void for_parts(const ops::Input& input, const Alike& alike, const Take& take);
  bool are_alike(std::span<const Product> products, int length, int other) const;
  void choose_routes(std::span<Product> products, int length) const;
  void run(const Activations& from, std::span<Product> products, const Routing& routing = {});

  const ExpertTable& table_of(const ops::Experts& weights);
  Route route_experts(const ops::Experts& weights, int length);
  void mix_part(const Activations& from, const ops::Experts& weights, ops::Rows residual,
                int length);

  Context& context_;
  Scratch& scratch_;
  Encoder encoder_{context_};
  Multiplier multiplier_;
  std::vector<Product> products_;
};

}  // namespace weir::cuda
