// The memory that the plan sets aside for requests, from their first byte in to their last byte
// out. Any thread may call all of this.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

namespace weir::server {

class Budget {
 public:
  void set_limit(std::uint64_t bytes);
  std::uint64_t used() const;

  /// Whether enough has been freed to be worth `trim`, which gives it back to the system.
  bool wants_trim() const;
  void trim();

 private:
  friend class Claim;

  mutable std::mutex mutex_;       ///< Guards these, and those of each claim.
  std::uint64_t limit_ = 1 << 20;  ///< Until there is a plan.
  std::uint64_t used_ = 0;
  std::uint64_t freed_ = 0;
};

/// One request's part of the budget. A refusal is an ApiError: 413 if the request could not have so
/// much even alone, and otherwise 429.
///
/// New work cannot have the last of the budget, so that replies can finish. Large requests stop
/// sooner still, so that small ones can begin.
class Claim {
 public:
  explicit Claim(std::shared_ptr<Budget> budget) : budget_(std::move(budget)) {}
  ~Claim() { give_back(bytes_); }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  /// Throws the 413 that `take` would.
  void check(std::uint64_t bytes) const;

  void take(std::uint64_t bytes);
  void give_back(std::uint64_t bytes) noexcept;

  /// For a reply under way. It is refused only if it is large, and the whole budget is spent.
  void grow_reply(std::uint64_t bytes);

  /// For output that waits for its client. It counts as part of the reply, and is never refused.
  void add_unsent(std::uint64_t bytes) noexcept;
  void remove_unsent(std::uint64_t bytes) noexcept;

  std::uint64_t peak() const;

 private:
  bool is_large(std::uint64_t bytes) const { return bytes > budget_->limit_ / 64; }
  void check_alone(std::uint64_t total) const;
  [[noreturn]] void refuse(std::uint64_t total) const;
  void add(std::uint64_t bytes);

  const std::shared_ptr<Budget> budget_;
  std::uint64_t bytes_ = 0;
  std::uint64_t reply_bytes_ = 0;  ///< Part of that.
  std::uint64_t peak_ = 0;
};

}  // namespace weir::server
