// Who drafts for each stream, and how many: arithmetic on chances and costs, with no model in it.
#pragma once

#include <span>
#include <vector>

#include "engine/speculation/costs.h"

namespace weir::engine {

/// What one drafter expects for one stream.
struct Offer {
  /// The ith is the chance that the first i + 1 drafts are all accepted, so none rises.
  std::vector<float> chances;
  int backlog = 0;  ///< Tokens that the drafter must prefill before it can start.
};

struct Stream {
  Offer lookup;
  Offer network;
  int horizon = 1;  ///< The tokens to come over which a backlog must pay for itself.
};

struct Choice {
  bool network = false;  ///< Otherwise look-up.
  int count = 0;

  bool operator==(const Choice&) const = default;
};

/// In plain steps.
struct Prices {
  std::vector<double> steps;  ///< By the drafts that a step verifies. There can be no more.
  NetworkTraits network;
  double pass = 0;
  double prefill = 0;
};

/// The choices that give the most tokens in the least time, over all the streams together. With no
/// drafts that is a token for each stream in one step, and whatever is chosen beats it.
std::vector<Choice> best_choices(std::span<const Stream> streams, const Prices& prices);

/// The least chance of its acceptance at which a network's draft pays.
struct Bar {
  float verify = 0;  ///< Once it has been made.
  float draft = 0;   ///< For making it too.
};

/// For one stream that the network drafts for: a bar for each draft that was chosen, and for a few
/// more if there is room, which it may go on to while it is sure of itself.
std::vector<Bar> set_bars(std::span<const Stream> streams, std::span<const Choice> choices,
                          const Prices& prices, int stream);

/// That many drafts for each stream that can have them, from the drafter that expects more.
std::vector<Choice> fixed_choices(std::span<const Stream> streams);

/// Makes the best choices at measured prices, and spends a little on keeping its figures true.
class Controller {
 public:
  /// The fewest rounds without the network before it is tried again, and the share of the time that
  /// such probes may take.
  static constexpr int probe_rounds = 32;
  static constexpr double probe_share = 0.005;

  Controller(NetworkTraits network, int max_drafts)
      : network_(network), max_drafts_(max_drafts), costs_(network) {}

  /// `timed` says that the step has no prefill, so that `record` will follow.
  std::vector<Choice> choose(std::span<const Stream> streams, bool timed);

  /// As `set_bars`, for the last choices.
  std::vector<Bar> bars(std::span<const Stream> streams, std::span<const Choice> choices,
                        int stream) const {
    return set_bars(streams, choices, prices_, stream);
  }

  void record(const RoundTimes& round) { costs_.record(round); }

 private:
  Prices price(std::span<const Stream> streams) const;
  void probe(std::span<const Stream> streams, const Prices& prices, std::vector<Choice>& choices);

  NetworkTraits network_;
  int max_drafts_;
  Costs costs_;
  Prices prices_;
  int idle_rounds_ = 0;  ///< Since the network last drafted.
  double credit_ = 0;    ///< Plain steps that probes may spend.
};

}  // namespace weir::engine
