#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "weir/engine.h"
#include "weir/in_flight.h"

namespace weir::server {

/// Work for an engine that generates nothing, and whose answer comes whole.
struct Errand {
  struct Outcome {
    bool cancelled = false;
    Timings timings;
    std::function<std::string()> write;  ///< The body of the answer.
  };
  using Done = std::function<void(Outcome)>;
  using Failed = std::function<void(std::exception_ptr)>;

  std::string note;  ///< For the log: "inputs=3".
  /// Takes the cache's salt, and returns what cancels the work.
  std::function<std::function<void()>(Engine&, const std::string&, Done, Failed)> start;
};

/// `submit` is the library's function for the request, and `write` makes a body of its result.
template <class Result, class Asked, class Submit, class Write>
Errand make_errand(std::string note, Asked request, Submit submit, Write write) {
  auto start = [request = std::move(request), submit,
                write = std::make_shared<Write>(std::move(write))](
                   Engine& engine, const std::string& salt, Errand::Done done,
                   Errand::Failed failed) mutable {
    const auto on_result = [write, done = std::move(done)](const Result& result) {
      done({result.cancelled, result.timings, [write, result] { return (*write)(result); }});
    };
    request.cache_salt = salt;
    const InFlight<Result> work = submit(engine, request, {on_result, std::move(failed)});
    return [work] { work.cancel(); };
  };
  return {std::move(note), std::move(start)};
}

}  // namespace weir::server
