#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cpu/runtime/context.h"
#include "ops/device.h"
#include "quantiser/hessian.h"
#include "weights/rotated_source.h"

namespace weir::quantiser {

/// A matrix that has yet to be rounded.
struct NotedMatrix final : ops::Matrix {
  explicit NotedMatrix(const MatrixSource& stored)
      : Matrix(stored.rows(), stored.columns()), source(stored) {}

  const MatrixSource& source;
};

/// Returns the matrix rounded for this Hessian. Several threads may call it at once.
using Round = std::function<RotatedRows(cpu::Context&, const MatrixSource&, const Hessian&)>;

/// Turns noted matrices into ones that can run, on one pool of threads.
class Rounder {
 public:
  Rounder(const cpu::Kernels& kernels, int threads, float damping, Round round);

  /// Another like it, which works on its caller's thread.
  Rounder on_one_thread() const { return {context_.kernels, 1, damping_, round_}; }

  cpu::Context& context() { return context_; }
  ops::Device& device() { return *device_; }

  Hessian measure(const ops::Input& input) { return measure_hessian(context_, input, damping_); }

  /// What it returns lasts until `forget`.
  const ops::Matrix* realise(const ops::Matrix* noted, const Hessian& hessian);
  /// Rounding `down` takes the hidden values, so it adds the result to `residual` too, if given.
  ops::FeedForward realise(const ops::FeedForward& noted, const ops::Input& input,
                           const Hessian& hessian, ops::Rows residual = {});
  /// Of an expert, for the tokens whose `logits` score it highest.
  ops::FeedForward realise_expert(const ops::FeedForward& noted, const ops::Input& input,
                                  const Hessian& hessian, ops::Rows logits, int expert);

  void forget() { in_use_.clear(); }

 private:
  cpu::Context context_;
  std::unique_ptr<ops::Device> device_;
  float damping_;
  Round round_;
  cpu::Scratch picked_;
  cpu::Scratch hidden_;
  std::vector<std::unique_ptr<ops::Matrix>> in_use_;
};

}  // namespace weir::quantiser
