#pragma once

#include <memory>
#include <optional>
#include <span>

#include "engine/cache/disk.h"
#include "engine/cache/memory.h"
#include "engine/cache/restore.h"
#include "engine/cache/tree.h"
#include "engine/sequence.h"
#include "engine/settings.h"

namespace weir::engine {

/// The prefix cache. It lends pages and slots to sequences, and keeps what they compute for those
/// that follow. Running sequences have the first claim on memory. Only the scheduler's thread uses
/// it.
class StateCache {
 public:
  using Sequences = std::span<const std::unique_ptr<Sequence>>;

  /// `draft_head` are the weights of a drafter that keeps its state in the decoder's pages and
  /// slots.
  StateCache(model::Decoder& decoder, const Settings& settings,
             const model::Weights* draft_head = nullptr);
  ~StateCache();  ///< Finishes writing to the folder.

  bool enabled() const { return budget_ > 0; }
  std::uint64_t bytes() const { return memory_.bytes(Holder::cache); }
  double usage() const;  ///< The share of the memory that running sequences hold.

  /// Whether one of the others is about to compute more of this sequence than the cache has. That
  /// one will then leave a snapshot where the two diverge.
  bool should_wait(const Sequence& sequence, Sequences others);

  /// The tokens that it would resume after, from memory.
  int held(const Sequence& sequence) const;

  /// Whether its budget could hold a sequence of this length.
  bool can_keep(int tokens) const;

  /// Names the sequence that would be preempted next, or none. A recurrent one loses all its work
  /// with any part of its memory, so `grow` fails while the others still have a little room.
  void protect(const Sequence* next);

  /// Gives a sequence memory for all of its tokens, with as many already computed as memory has.
  /// False unless there is room for that, for `spare_pages` more and for preempted sequences' work.
  bool acquire(Sequence& sequence, int spare_pages);

  /// After that: adds what the folder has, and works at it for about this long. Once it gives a
  /// result, the sequence may compute. The folder serves one sequence at a time.
  std::optional<Reuse> restore(Sequence& sequence, std::chrono::duration<double> patience);

  /// Gives it the pages for tokens that it has gained, and for `ahead` more, if there is room.
  bool grow(Sequence& sequence, int ahead = 0);

  /// The most tokens that its next step may compute: those that lead to its next snapshot.
  int until_snapshot(const Sequence& sequence) const;

  /// After a step that has computed this many more of its tokens.
  void advance(Sequence& sequence, int count);

  /// Takes its memory back, and keeps its work unless it has failed.
  void release(Sequence& sequence);

  /// Once its sink has heard of the end: makes what it added lasting, or if it failed, removes it.
  void settle(Sequence& sequence);

  /// Between steps: hands the folder's writer what it has asked for, and passes notices on.
  void tend();
  bool saving() const { return disk_ && disk_->busy(); }

  /// Throws std::logic_error unless the tree is sound, every hold is accounted for, no sequence
  /// writes what another reads, and both limits are kept.
  void check(Sequences running) const;

 private:
  std::uint64_t bytes_for(int tokens) const;
  std::uint64_t reserve_for(int tokens) const;
  bool share(Lease& lease, int length, std::uint64_t spare);
  void take_over(Lease& lease);
  void park(Lease& lease, std::uint64_t bytes);
  std::optional<int> read_folder(Sequence& sequence, std::chrono::duration<double> patience);
  bool fetch(Prefix prefix, int end, std::span<std::byte> out);
  void leave_snapshot(Sequence& sequence);
  void keep_fallback(Sequence& sequence);
  void drop_fallback(Lease& lease);
  void fall_back(Lease& lease);
  void keep(Sequence& sequence, bool awaited = false);
  void drop_state(Lease& lease);
  void drop_all(Lease& lease);
  bool make_room(std::uint64_t bytes, std::uint64_t spare = 0);

  ops::Device& device_;
  const std::uint64_t usual_budget_;
  const bool stretches_;
  std::uint64_t budget_ = usual_budget_;
  std::uint64_t reserve_ = 0;  ///< That `grow` leaves.
  std::uint64_t parked_ = 0;   ///< Of all leases.
  Memory memory_;
  Tree tree_{memory_};
  std::unique_ptr<Disk> disk_;  ///< Null without a folder.
  std::optional<Restore> restore_;
  const Lease* restored_ = nullptr;  ///< Whose that is.
  std::uint64_t leases_ = 0;
};

}  // namespace weir::engine
