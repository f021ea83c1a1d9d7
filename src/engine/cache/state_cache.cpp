#include "engine/cache/state_cache.h"

#include <algorithm>
#include <stdexcept>
#include <thread>
#include <utility>

#include "base/integers.h"
#include "engine/cache/eviction.h"
#include "engine/cache/fingerprint.h"
#include "engine/cache/placement.h"
#include "weir/error.h"

namespace weir::engine {
namespace {

using ops::no_slot;
using ops::page_size;

Prefix prefix_of(const Sequence& sequence) { return {sequence.job().salt, sequence.keys()}; }

void note_kept(Lease& lease) {
  if (lease.computed > (lease.kept.empty() ? 0 : lease.kept.back())) {
    lease.kept.push_back(lease.computed);
  }
}

std::optional<CacheMiss> explain(const Sequence& sequence, const Match& match) {
  using Cause = CacheMiss::Cause;
  const int reused = sequence.lease().computed;
  if (reused > match.common) return std::nullopt;  // The folder knew more than the tree.
  if (match.common == 0) return CacheMiss{Cause::unseen};
  const bool evicted = match.unevicted - reused > snapshot_slack;
  const int wanted = sequence.first_wanted();
  const bool changed = match.parts && (match.common < wanted || wanted - reused > snapshot_slack);
  if (!evicted && !changed) return std::nullopt;
  CacheMiss miss{evicted ? Cause::evicted : Cause::changed, match.common};
  const std::vector<int>& turns = sequence.job().turns;
  const auto begun = std::ranges::count_if(turns, [&](int at) { return at <= match.common; });
  if (begun > 0) miss.turn = static_cast<int>(begun) - 1;
  return miss;
}

}  // namespace

StateCache::StateCache(model::Decoder& decoder, const Settings& settings,
                       const model::Weights* draft_head)
    : device_(decoder.device()),
      usual_budget_(settings.cache_bytes + settings.spill_bytes),
      stretches_(settings.cache_stretches),
      memory_(decoder, settings.memory_bytes, settings.spill_bytes) {
  if (enabled() && !settings.cache_dir.empty()) {
    disk_ = std::make_unique<Disk>(settings, fingerprint(decoder, draft_head), memory_.pages.unit(),
                                   memory_.slots.unit());
  }
}

StateCache::~StateCache() {
  for (; saving(); std::this_thread::sleep_for(std::chrono::microseconds(200))) tend();
}

double StateCache::usage() const {
  return static_cast<double>(memory_.bytes(Holder::request)) / static_cast<double>(memory_.limit());
}

bool StateCache::should_wait(const Sequence& sequence, Sequences others) {
  if (!enabled()) return false;
  const auto wanted = sequence.keys().first(sequence.first_wanted());
  Sequence* leader = nullptr;
  int shared = 0;
  for (const auto& other : others) {
    if (other->job().salt != sequence.job().salt) continue;
    const auto tokens = other->keys().first(std::min(other->length() - 1, other->job().reusable));
    const int common = static_cast<int>(std::ranges::mismatch(wanted, tokens).in1 - wanted.begin());
    if (common > shared && common > other->lease_.computed) {
      leader = other.get();
      shared = common;
    }
  }
  if (!leader || shared - tree_.find(prefix_of(sequence), shared).tokens <= snapshot_slack) {
    return false;
  }
  std::set<int>& marks = leader->lease_.marks;
  const auto near = marks.lower_bound(shared - snapshot_slack);
  if (near == marks.end() || *near > shared) marks.insert(shared);
  return true;
}

int StateCache::held(const Sequence& sequence) const {
  return tree_.find(prefix_of(sequence), sequence.first_wanted()).tokens;
}

std::uint64_t StateCache::bytes_for(int tokens) const {
  return divide_up(tokens, page_size) * memory_.pages.unit() + memory_.slots.unit();
}

bool StateCache::can_keep(int tokens) const {
  return enabled() && (stretches_ || bytes_for(tokens) <= budget_);
}

/// A slot, if its pages take as much. Otherwise they are soon computed again.
std::uint64_t StateCache::reserve_for(int tokens) const {
  const std::uint64_t slot = memory_.slots.unit();
  return can_keep(tokens) && bytes_for(tokens) >= 2 * slot ? slot : 0;
}

void StateCache::protect(const Sequence* next) {
  reserve_ = next ? reserve_for(next->lease_.computed) : 0;
}

void StateCache::park(Lease& lease, std::uint64_t bytes) {
  parked_ += bytes - std::exchange(lease.parked, bytes);
}

bool StateCache::acquire(Sequence& sequence, int spare_pages) {
  const auto began = std::chrono::steady_clock::now();
  const Match match = tree_.find(prefix_of(sequence), sequence.first_wanted());
  Lease& lease = sequence.lease_;
  park(lease, match.tokens == 0 ? 0 : std::min(lease.parked, bytes_for(match.tokens)));
  const bool is_alone = memory_.bytes(Holder::request) == 0;
  const std::uint64_t spare =
      spare_pages * memory_.pages.unit() + parked_ - lease.parked + reserve_for(sequence.length());

  lease.pages = match.pages;
  lease.state = match.snapshot;
  lease.computed = match.tokens;
  for (const int page : lease.pages) memory_.pages.hold(page, Holder::request);
  if (lease.state != no_slot) memory_.slots.hold(lease.state, Holder::request);
  if (!share(lease, sequence.length(), is_alone ? 0 : spare)) {
    if (!is_alone || bytes_for(sequence.length()) > memory_.limit()) {
      drop_all(lease);
      return false;
    }
    take_over(lease);
  }
  if (memory_.recurrent() && lease.slot == no_slot) lease.slot = memory_.take(memory_.slots);
  while (std::ssize(lease.pages) * page_size < sequence.length()) {
    lease.pages.push_back(memory_.take(memory_.pages));
  }

  if (lease.reached > 0) tree_.set_awaited(prefix_of(sequence), false);
  park(lease, 0);
  lease.admission = {match, lease.id != 0, began};
  if (enabled() && lease.id == 0) lease.id = ++leases_;
  std::erase_if(lease.kept, [&](int position) { return position >= lease.computed; });
  lease.marks.clear();
  return true;
}

/// Makes room for a lease to go on from what it has in common with the cache, and changes none of
/// that: it needs another slot, and a copy of a page that is not full.
bool StateCache::share(Lease& lease, int length, std::uint64_t spare) {
  const int full = lease.computed / page_size;
  if (!make_room(bytes_for(length - full * page_size), spare)) return false;
  if (full < std::ssize(lease.pages)) {
    const int unfilled = std::exchange(lease.pages.back(), memory_.take(memory_.pages));
    memory_.pages.drop(unfilled, Holder::request);  // First, as the copy may throw.
    device_.copy(memory_.pages[unfilled], memory_.pages[lease.pages.back()], memory_.pages.unit());
  }
  return true;
}

/// Where a conversation fills the memory, the cache gives it up, and it goes on in place.
void StateCache::take_over(Lease& lease) {
  while (Node* victim = choose_victim(tree_, memory_, false)) tree_.evict(*victim, bytes());
  lease.slot = lease.state;
}

std::optional<Reuse> StateCache::restore(Sequence& sequence,
                                         std::chrono::duration<double> patience) {
  const std::optional<int> tokens = read_folder(sequence, patience);
  if (!tokens) return std::nullopt;
  Lease& lease = sequence.lease_;
  const auto [match, was_preempted, began] = *std::exchange(lease.admission, std::nullopt);
  const bool gained = std::exchange(lease.computed, *tokens) < *tokens;
  std::optional<CacheMiss> loss;
  if (lease.computed < lease.reached) loss = {CacheMiss::Cause::preempted, lease.reached};
  lease.reached = std::max(lease.reached, lease.computed);
  if (!enabled()) return Reuse{.miss = loss, .began = began};

  if (!was_preempted) lease.common = std::min(match.common, sequence.first_wanted());
  if (gained) drop_state(lease);
  // What a preemption costs says nothing about which entries are worth keeping.
  const int lost = was_preempted ? 0 : std::max(match.unevicted - lease.computed, 0);
  tree_.resume(prefix_of(sequence), match, lost);
  note_kept(lease);
  if (gained) leave_snapshot(sequence);
  // Those that wait for it may have asked for marks meanwhile.
  std::erase_if(lease.marks, [&](int position) { return position <= lease.computed; });
  lease.marks.merge(place_marks(sequence, match));
  return Reuse{lease.computed, loss ? loss : explain(sequence, match), began};
}

/// Gives the tokens that the sequence has in the end.
std::optional<int> StateCache::read_folder(Sequence& sequence,
                                           std::chrono::duration<double> patience) {
  const Lease& lease = sequence.lease_;
  if (!disk_ || sequence.first_wanted() - lease.computed <= snapshot_slack) return lease.computed;
  const std::size_t page_bytes = memory_.pages.unit();
  if (!restore_) {
    restore_.emplace(*disk_, prefix_of(sequence).first(sequence.first_wanted()), lease.computed,
                     page_bytes);
    restored_ = &lease;
  }
  if (restored_ != &lease) return std::nullopt;
  const auto tokens = restore_->advance(patience, [&](int page, std::span<const std::byte> bytes) {
    device_.upload(bytes.first(page_bytes), memory_.pages[lease.pages[page]]);
    if (bytes.size() > page_bytes)
      device_.upload(bytes.subspan(page_bytes), memory_.slots[lease.slot]);
  });
  if (tokens) {
    restore_.reset();
    tend();  // A notice of a damaged file comes before the reply.
  }
  return tokens;
}

bool StateCache::grow(Sequence& sequence, int ahead) {
  std::vector<std::int32_t>& pages = sequence.lease_.pages;
  while (std::ssize(pages) * page_size < sequence.length() + ahead) {
    if (!make_room(memory_.pages.unit(), reserve_)) return false;
    pages.push_back(memory_.take(memory_.pages));
  }
  return true;
}

int StateCache::until_snapshot(const Sequence& sequence) const {
  const Lease& lease = sequence.lease_;
  const bool stops = memory_.recurrent() && !lease.marks.empty();
  return stops ? *lease.marks.begin() - lease.computed : sequence.uncomputed();
}

void StateCache::advance(Sequence& sequence, int count) {
  Lease& lease = sequence.lease_;
  lease.reread += std::clamp(std::max(lease.common, lease.reached) - lease.computed, 0, count);
  lease.computed += count;
  lease.reached = std::max(lease.reached, lease.computed);
  drop_state(lease);
  if (!enabled() || sequence.done()) return;
  if (memory_.recurrent()) {
    if (reaches_mark(sequence, lease)) leave_snapshot(sequence);
    keep_fallback(sequence);
  } else if (!lease.marks.empty() || sequence.uncomputed() > 1) {
    // Pages alone need no stop at a mark, but the folder keeps the part of a page up to one.
    while (!lease.marks.empty() && *lease.marks.begin() <= lease.computed) {
      lease.kept.push_back(lease.marks.extract(lease.marks.begin()).value());
    }
    keep(sequence);
  }
}

/// The slot stays as it is, and the sequence goes on in another.
void StateCache::leave_snapshot(Sequence& sequence) {
  Lease& lease = sequence.lease_;
  note_kept(lease);
  if (memory_.bytes(Holder::request) + parked_ + memory_.slots.unit() > memory_.limit()) return;
  keep(sequence);
  if (!memory_.recurrent() || !memory_.slots.held(lease.slot, Holder::cache)) return;
  make_room(memory_.slots.unit());
  lease.slot = memory_.take(memory_.slots);
}

/// Most text that begins like a stop string is none, so the request holds this state itself.
void StateCache::keep_fallback(Sequence& sequence) {
  Lease& lease = sequence.lease_;
  if (sequence.held_from() != lease.fallback_position) drop_fallback(lease);
  if (sequence.held_from() != lease.computed) return;
  if (lease.state == lease.slot) {
    if (!make_room(memory_.slots.unit(), parked_)) return;
    lease.slot = memory_.take(memory_.slots);
  }
  memory_.slots.hold(lease.state, Holder::request);
  lease.fallback = lease.state;
  lease.fallback_position = lease.computed;
}

void StateCache::drop_fallback(Lease& lease) {
  if (lease.fallback == no_slot) return;
  memory_.slots.drop(std::exchange(lease.fallback, no_slot), Holder::request);
}

void StateCache::fall_back(Lease& lease) {
  drop_state(lease);
  lease.state = std::exchange(lease.fallback, no_slot);
  lease.computed = lease.fallback_position;
  std::erase_if(lease.kept, [&](int position) { return position > lease.computed; });
}

void StateCache::keep(Sequence& sequence, bool awaited) {
  Lease& lease = sequence.lease_;
  const int length = awaited ? lease.computed : std::min(lease.computed, sequence.job().reusable);
  if (length == 0 || (memory_.recurrent() && length < lease.computed)) return;
  const Prefix prefix = prefix_of(sequence).first(length);
  const std::uint64_t size = bytes_for(length);
  if (stretches_) {
    budget_ = std::max(budget_, size + last_snapshots * memory_.slots.unit() + usual_budget_ / 4);
  }
  Node& end = tree_.insert(prefix, lease.pages, lease.state, lease.id);
  if (awaited) tree_.set_awaited(prefix, true);
  // What could never fit would push out the earlier snapshots that do. Its tokens explain the miss.
  if (memory_.recurrent() && size > budget_) tree_.evict(end, size);
  while (bytes() > budget_) tree_.evict(*choose_victim(tree_, memory_, false), bytes() - budget_);
}

void StateCache::release(Sequence& sequence) {
  Lease& lease = sequence.lease_;
  // A state that no prompt will extend is not worth a slot.
  const bool dead_end = memory_.recurrent() && sequence.done() && !sequence.job().is_conversation;
  const bool resumes = !sequence.done() && lease.computed > 0 && can_keep(lease.computed);
  if (sequence.failed()) {
    settle(sequence);
  } else if (enabled() && lease.computed > 0 && !dead_end) {
    if (sequence.is_cut() && lease.fallback != no_slot) fall_back(lease);
    note_kept(lease);
    keep(sequence, resumes);
  }
  const std::uint64_t before = memory_.bytes(Holder::request);
  drop_all(lease);
  park(lease, resumes ? before - memory_.bytes(Holder::request) : 0);
}

void StateCache::settle(Sequence& sequence) {
  Lease& lease = sequence.lease_;
  const Prefix prefix = prefix_of(sequence);
  if (lease.id == 0) return;
  park(lease, 0);
  tree_.set_awaited(prefix, false);
  if (sequence.failed()) return tree_.withdraw(prefix, lease.id);
  tree_.commit(prefix);
  if (!disk_) return;
  std::vector<int> ends;
  for (const int position : lease.kept) {
    const int end = tree_.find(prefix, position).tokens;
    if (end > (ends.empty() ? 0 : ends.back())) ends.push_back(end);
  }
  if (!ends.empty()) disk_->save(prefix.first(ends.back()), ends);
}

void StateCache::tend() {
  if (disk_) disk_->serve(std::bind_front(&StateCache::fetch, this));
}

/// Copies out the last page of a prefix, and the state after it if `out` has the room for that.
bool StateCache::fetch(Prefix prefix, int end, std::span<std::byte> out) {
  const Match match = tree_.find(prefix, prefix.size());
  const auto state = out.subspan(memory_.pages.unit());
  if (match.tokens < end) return false;
  const int page = match.pages[(end - 1) / page_size];
  try {
    device_.download(memory_.pages[page], out.first(memory_.pages.unit()));
    if (!state.empty()) device_.download(memory_.slots[match.snapshot], state);
  } catch (const Error&) {
    return false;  // Nothing is saved from a device that has failed. Requests hear of that.
  }
  return true;
}

/// The lease's own slot now holds its state.
void StateCache::drop_state(Lease& lease) {
  const int before = std::exchange(lease.state, lease.slot);
  if (before != no_slot && before != lease.slot) memory_.slots.drop(before, Holder::request);
}

void StateCache::drop_all(Lease& lease) {
  if (restored_ == &lease) restore_.reset();
  lease.admission.reset();
  drop_fallback(lease);
  drop_state(lease);
  if (lease.slot != no_slot) memory_.slots.drop(lease.slot, Holder::request);
  for (const int page : std::exchange(lease.pages, {})) memory_.pages.drop(page, Holder::request);
  lease.state = lease.slot = no_slot;
  lease.computed = 0;
}

/// Evicts until `bytes` are free, if running sequences leave room for those and for `spare` more.
bool StateCache::make_room(std::uint64_t bytes, std::uint64_t spare) {
  if (memory_.bytes(Holder::request) + bytes + spare > memory_.limit()) return false;
  while (const std::uint64_t excess = memory_.excess(bytes)) {
    tree_.evict(*choose_victim(tree_, memory_, true), excess);
  }
  return true;
}

void StateCache::check(Sequences running) const {
  constexpr int holder = static_cast<int>(Holder::request);
  const auto require = [](bool condition, const char* rule) {
    if (!condition) throw std::logic_error(std::string("the cache breaks a rule: ") + rule);
  };
  std::vector<Pool::Holds> pages(memory_.pages.holds().size());
  std::vector<Pool::Holds> slots(memory_.slots.holds().size());
  tree_.check(pages, slots);
  for (const auto& sequence : running) {
    const Lease& lease = sequence->lease_;
    for (int i = 0; i < std::ssize(lease.pages); ++i) {
      ++pages[lease.pages[i]][holder];
      require(i < lease.computed / page_size || memory_.pages.holds()[lease.pages[i]][holder] == 1,
              "an unfilled page has one writer");
    }
    if (lease.state != no_slot && lease.state != lease.slot) ++slots[lease.state][holder];
    if (lease.fallback != no_slot) ++slots[lease.fallback][holder];
    if (lease.slot == no_slot) continue;
    ++slots[lease.slot][holder];
    require(memory_.slots.holds()[lease.slot] == Pool::Holds{1, 0}, "no snapshot is written");
  }
  require(pages == memory_.pages.holds() && slots == memory_.slots.holds(), "every hold is known");
  require(bytes() <= budget_, "it keeps to its budget");
  require(memory_.within_limits(), "it keeps to the memory plan");
}

}  // namespace weir::engine
