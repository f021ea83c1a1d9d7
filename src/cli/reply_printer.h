#pragma once

#include "cli/console.h"
#include "json/json.h"
#include "weir/engine.h"

namespace weir::cli {

/// Shows one reply as it comes. Reasoning is dim on a terminal; otherwise it goes to standard
/// error, so that a pipe or a file gets the answer alone.
class ReplyPrinter {
 public:
  void add(const Delta& delta);

  /// Ends the line, if one is open.
  void finish();

 private:
  enum class Part { none, reasoning, answer };

  Stream reasoning_stream_ = is_terminal(Stream::output) ? Stream::output : Stream::error;
  Part part_ = Part::none;
  bool line_is_open_ = false;
};

Json to_json(const Reply& reply, bool with_logprobs);

/// A line for each token: its id, its log-probability and its text.
void print_logprobs(const Reply& reply, const Model& model);

/// One dim line on standard error.
void print_speeds(const Timings& timings, const EngineOptions& options);

/// "q8, avx2, 8 threads".
std::string describe(const EngineOptions& options);

}  // namespace weir::cli
