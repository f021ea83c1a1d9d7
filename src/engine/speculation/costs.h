#pragma once

#include <map>
#include <vector>

namespace weir::engine {

/// What a drafter's network is like, before it has been timed.
struct NetworkTraits {
  double weight = 0;      ///< The bytes that a pass reads, as a share of those that a step does.
  bool one_pass = false;  ///< It drafts any number at once. Otherwise each draft takes a pass.

  int passes(int drafts) const { return one_pass && drafts > 0 ? 1 : drafts; }
};

/// One step in which every sequence was decoding, and the drafting before it.
struct RoundTimes {
  int streams = 0;
  int drafts = 0;  ///< Of all the streams together.
  double step_seconds = 0;
  int passes = 0;
  double pass_seconds = 0;  ///< Of them all.
  int prefill = 0;          ///< Tokens of the drafter's backlog.
  double prefill_seconds = 0;
};

/// What speculation costs on this machine, learnt from the rounds themselves for each number of
/// streams. The unit is a plain step of that many streams. Only steps that are close in time are
/// compared, so a context that grows or a neighbour that takes the processor does not count.
class Costs {
 public:
  explicit Costs(NetworkTraits network) : network_(network) {}

  double step(int streams, int drafts) const;  ///< At least 1.
  double pass(int streams) const;
  double prefill(int streams) const;  ///< For each token.

  /// Whether the next step should be plain, because there is no recent one to time this against.
  bool needs_plain(int streams, int drafts) const;

  void record(const RoundTimes& round);

 private:
  /// The last few timings of one thing.
  class Samples {
   public:
    int size() const { return static_cast<int>(values_.size()); }
    void add(double value, int max = 9);
    void drop_oldest();
    void pool(const Samples& other);

    double median() const;  ///< The lower. There must be a value.

    /// The median, with `guess` among the values. A disturbance only ever slows a step, so it
    /// takes two timings to show that something is dearer than was thought.
    double estimate(double guess) const;

   private:
    std::vector<double> values_;
  };

  struct Load {
    std::map<int, Samples> slopes;  ///< What a draft adds to a step, by the size of the step.
    Samples passes;
    Samples prefills;
    double usual_slope = 0;  ///< Stands in where there are no samples.
    int rounds = 0;
  };

  const Load& load(int streams) const;
  void record_step(Load& load, const RoundTimes& round);

  NetworkTraits network_;
  mutable std::map<int, Load> loads_;
  int streams_ = 0;  ///< Of the last round.
  Samples plain_;    ///< Seconds, with that many streams.
  int since_plain_ = 0;
};

}  // namespace weir::engine
