#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/decoder.h"

namespace weir::test {

/// A published shape with random weights, as gpu_check runs it.
struct RandomModel {
  std::string shape;
  std::string
      format;      ///< q4, q8, bf16, stored, or a GGUF file's: Q4_K_M, Q4_0, Q8_0, IQ4_XS or NVFP4.
  int layers = 0;  ///< 0 for its own.
  int resident_experts = 0;  ///< If positive, the others are on the host, and streamed.
};

/// Steps of a random model, each from its tokens to the drawn ones.
class TimedModel {
 public:
  /// No sequence may be longer than `longest`, nor a step have more than `rows` tokens.
  TimedModel(const RandomModel& model, ops::Device& device, int longest, int rows, int streams);

  /// The weights that one token reads.
  std::uint64_t active_bytes() const { return active_bytes_; }

  // Each gives the median of its times, in seconds.

  double prefill(int tokens, int chunk, bool causal = true);
  /// A step of `rows` tokens in each of the streams. Several rows are drafts, and are not folded
  /// in.
  double step(int depth, int rows, int streams);

  /// A prompt and then this many steps, of one token and of drafts. Gives a hash of all logits.
  std::uint64_t hash_of_reply(int prompt, int steps);

 private:
  static double median(int times, const std::function<void()>& action);
  void read_prompt(int stream, int tokens, int chunk, bool causal);
  void add(int stream, int rows, const ops::Segment& segment);
  ops::Rows run();

  std::unique_ptr<checkpoint::Checkpoint> checkpoint_;
  std::uint64_t active_bytes_;
  int stream_pages_;
  model::Decoder decoder_;
  model::Step step_;
  std::uint64_t counter_ = 0;
};

}  // namespace weir::test
