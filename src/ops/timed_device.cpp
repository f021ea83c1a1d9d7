#include "ops/timed_device.h"

#include <algorithm>
#include <chrono>

#include "base/format.h"

namespace weir::ops {

template <class Operation>
void TimedDevice::time(const std::string& name, const Operation& operation) {
  const auto start = std::chrono::steady_clock::now();
  operation();
  inner_.download(nullptr, {});
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(times_, name, &OperationTime::name);
  OperationTime& total = found != times_.end() ? *found : times_.emplace_back(OperationTime{name});
  ++total.calls;
  total.seconds += taken.count();
}

std::vector<OperationTime> TimedDevice::times() const {
  const std::lock_guard lock(mutex_);
  return times_;
}

void TimedDevice::project(const Input& input, std::initializer_list<Projection> projections) {
  int outputs = 0;
  for (const Projection& projection : projections) outputs += projection.out.width;
  time(concat("project ", input.x.width, " to ", outputs),
       [&] { inner_.project(input, projections); });
}

void TimedDevice::feed_forward(const Input& input, const FeedForward& weights, Rows residual) {
  time("feed_forward", [&] { inner_.feed_forward(input, weights, residual); });
}

void TimedDevice::mix_experts(const Input& input, const Experts& weights, Rows residual) {
  time("mix_experts", [&] { inner_.mix_experts(input, weights, residual); });
}

void TimedDevice::gated_delta(const Batch& batch, const GatedDelta& op) {
  time(op.out.data ? "gated_delta" : "fold", [&] { inner_.gated_delta(batch, op); });
}

void TimedDevice::attend(const Batch& batch, const Attention& op) {
  time("attend", [&] { inner_.attend(batch, op); });
}

void TimedDevice::rowwise(const Rowwise& op) {
  time("rowwise", [&] { inner_.rowwise(op); });
}

void TimedDevice::read_streams(const StreamRead& op) {
  time("read_streams", [&] { inner_.read_streams(op); });
}

void TimedDevice::write_streams(const StreamWrite& op) {
  time("write_streams", [&] { inner_.write_streams(op); });
}

void TimedDevice::inject_ngrams(const Batch& batch, const NgramInjection& op) {
  time("inject_ngrams", [&] { inner_.inject_ngrams(batch, op); });
}

void TimedDevice::normalise(const Input& input, Rows out) {
  time("normalise", [&] { inner_.normalise(input, out); });
}

void TimedDevice::convolve(const BlockConvolution& op) {
  time("convolve", [&] { inner_.convolve(op); });
}

void TimedDevice::gather(Rows in, const std::int32_t* indices, Rows out) {
  time("gather", [&] { inner_.gather(in, indices, out); });
}

void TimedDevice::sample(Rows logits, std::span<const SamplingParams> draws,
                         std::span<Sample> results) {
  time("sample", [&] { inner_.sample(logits, draws, results); });
}

}  // namespace weir::ops
