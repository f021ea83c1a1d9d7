#include "engine/speculation/speculator.h"

#include <algorithm>

#include "base/math.h"
#include "engine/speculation/round.h"

namespace weir::engine {
namespace {

constexpr int reply_tokens = 1 << 18;  // Of earlier replies, in about 16 MiB.
constexpr int usual_reply = 128;       // A reply is taken to go on for this long, or as long again.
constexpr int telling_drafts = 32;     // Enough to tell a drafter that does not know the model.

}  // namespace

Speculator::Speculator(const Settings& settings, std::unique_ptr<NetworkDrafter> network)
    : settings_(settings),
      network_(std::move(network)),
      controller_(network_ ? network_->traits() : NetworkTraits{}, settings.drafting.rows) {
  // With reuse turned off, nothing of one request outlasts it.
  if (settings.drafting.lookup) lookup_.emplace(settings.cache_bytes > 0 ? reply_tokens : 0);
}

std::span<const model::Tap> Speculator::taps() const {
  return network_ ? network_->taps() : std::span<const model::Tap>();
}

void Speculator::draft(std::span<Sequence* const> sequences, bool alone, StateCache& cache,
                       const ImageStore& images) {
  by_network_.clear();
  times_.reset();
  if (sequences.empty() || (!lookup_ && !network_)) return;
  if (alone) times_ = {.streams = static_cast<int>(sequences.size())};
  const bool is_fixed = settings_.drafting.fixed > 0;
  const std::vector<Stream> streams = offers(sequences);
  const std::vector<Choice> choices =
      is_fixed ? fixed_choices(streams) : controller_.choose(streams, alone);

  std::vector<Proposal> by_lookup;
  for (int i = 0; i < std::ssize(sequences); ++i) {
    auto [network, count] = choices[i];
    if (count == 0) continue;
    std::vector<Bar> bars;
    if (network && !is_fixed) {
      bars = controller_.bars(streams, choices, i);
      count = static_cast<int>(bars.size());
    }
    if (!cache.grow(*sequences[i], network ? std::max(count, network_->reach(count)) : count)) {
      continue;
    }
    (network ? by_network_ : by_lookup)
        .push_back({sequences[i], count, images.spans(*sequences[i]), {}, std::move(bars)});
  }
  if (!by_lookup.empty()) lookup_->propose(by_lookup);
  if (!by_network_.empty()) run_network();

  for (Sequence* sequence : sequences) sequence->open_round({});
  for (const auto* proposals : {&by_lookup, &by_network_}) {
    for (const Proposal& proposal : *proposals) {
      proposal.sequence->open_round(
          std::span(proposal.drafts).first(proposal.drafts.size() - proposal.doubtful));
      if (times_) times_->drafts += static_cast<int>(proposal.sequence->drafts().size());
    }
  }
}

std::vector<Stream> Speculator::offers(std::span<Sequence* const> sequences) {
  const int fixed = settings_.drafting.fixed;
  std::vector<Stream> streams(sequences.size());
  for (std::size_t i = 0; i < streams.size(); ++i) {
    const Sequence& sequence = *sequences[i];
    // The last token that a reply has room for is the target's own.
    const int left = sequence.generation()->max_tokens - sequence.replied();
    const int max = std::min(fixed > 0 ? fixed : Drafting::max, left - 1);
    if (lookup_) streams[i].lookup = lookup_->offer(sequence, max);
    if (network_) streams[i].network = network_->offer(sequence, max);
    streams[i].horizon = std::min(left, std::max(usual_reply, sequence.replied()));
  }
  return streams;
}

void Speculator::run_network() {
  const auto began = settings_.clock();
  const int prefill = network_->catch_up(by_network_);
  const double prefill_seconds = seconds_since(began);
  std::erase_if(by_network_, [](const Proposal& proposal) { return proposal.count == 0; });
  std::ranges::stable_sort(by_network_, std::greater(), &Proposal::count);
  network_->propose(by_network_);
  if (!times_) return;
  times_->prefill = prefill;
  times_->prefill_seconds = prefill_seconds;
  times_->passes = by_network_.empty()
                       ? 0
                       : network_->traits().passes(static_cast<int>(by_network_[0].drafts.size()));
  times_->pass_seconds = seconds_since(began) - prefill_seconds;
}

double Speculator::seconds_since(std::chrono::steady_clock::time_point then) const {
  return std::chrono::duration<double>(settings_.clock() - then).count();
}

void Speculator::simulate(const Sequence& sequence, ops::Sample& sample) {
  const std::optional<float> acceptance = settings_.drafting.simulated_acceptance;
  if (!acceptance || sequence.chosen().size() >= sequence.drafts().size()) return;
  const Token draft = sequence.drafts()[sequence.chosen().size()];
  const double coin = static_cast<double>(math::random_bits(0, coins_++) >> 11) * 0x1p-53;
  if (coin < *acceptance) {
    sample.choice.token = draft;
  } else if (sample.choice.token == draft) {
    sample.choice.token = draft == 0 ? 1 : 0;
  }
}

void Speculator::absorb(const model::Step& step, std::span<const ops::Segment> kept) {
  if (network_) network_->absorb(step, kept);
}

void Speculator::conclude(std::span<Sequence* const> verified, double seconds) {
  const bool was_untested = drafted_ < telling_drafts;
  for (const Sequence* sequence : verified) {
    drafted_ += sequence->drafts().size();
    accepted_ += count_accepted(sequence->drafts(), sequence->chosen());
  }
  if (was_untested && drafted_ >= telling_drafts && accepted_ <= 1 &&
      settings_.drafting.is_foreign && settings_.notice) {
    settings_.notice("the drafter's guesses are almost never right, so it may be another model's");
  }
  for (const Proposal& proposal : by_network_) network_->learn(*proposal.sequence);
  if (!times_) return;
  times_->step_seconds = seconds;
  controller_.record(*times_);
}

void Speculator::release(const Sequence& sequence) {
  if (lookup_) lookup_->release(sequence);
  if (network_) network_->release(sequence);
}

void Speculator::tend() {
  if (network_ && network_->cache()) network_->cache()->tend();
}

bool Speculator::saving() const {
  return network_ && network_->cache() && network_->cache()->saving();
}

}  // namespace weir::engine
