#include "server/budget.h"

#include <algorithm>

#include "base/format.h"
#include "os/system.h"
#include "server/api_error.h"

namespace weir::server {

void Budget::set_limit(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes;
}

std::uint64_t Budget::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

bool Budget::wants_trim() const {
  const std::lock_guard lock(mutex_);
  return freed_ >= 8 << 20;
}

void Budget::trim() {
  {
    const std::lock_guard lock(mutex_);
    freed_ = 0;
  }
  system::trim_heaps();
}

void Claim::check(std::uint64_t bytes) const {
  const std::lock_guard lock(budget_->mutex_);
  check_alone(bytes_ + bytes);
}

void Claim::take(std::uint64_t bytes) {
  const std::lock_guard lock(budget_->mutex_);
  const std::uint64_t total = bytes_ + bytes;
  if (budget_->used_ + bytes > budget_->limit_ / 16 * (is_large(total) ? 14 : 15)) refuse(total);
  add(bytes);
}

void Claim::give_back(std::uint64_t bytes) noexcept {
  const std::lock_guard lock(budget_->mutex_);
  bytes_ -= bytes;
  budget_->used_ -= bytes;
  budget_->freed_ += bytes;
}

void Claim::grow_reply(std::uint64_t bytes) {
  const std::lock_guard lock(budget_->mutex_);
  if (budget_->used_ + bytes > budget_->limit_ && is_large(reply_bytes_ + bytes))
    refuse(bytes_ + bytes);
  add(bytes);
  reply_bytes_ += bytes;
}

void Claim::add_unsent(std::uint64_t bytes) noexcept {
  const std::lock_guard lock(budget_->mutex_);
  add(bytes);
  reply_bytes_ += bytes;
}

void Claim::remove_unsent(std::uint64_t bytes) noexcept {
  give_back(bytes);
  const std::lock_guard lock(budget_->mutex_);
  reply_bytes_ -= bytes;
}

std::uint64_t Claim::peak() const {
  const std::lock_guard lock(budget_->mutex_);
  return peak_;
}

void Claim::check_alone(std::uint64_t total) const {
  const std::uint64_t most = budget_->limit_ / 16 * 14;
  if (total <= most) return;
  throw ApiError(413, "request_too_large",
                 concat("the request needs more than the ", format_bytes(most),
                        " of memory that one may have here; send less text, or fewer or smaller "
                        "images, or ask for less"));
}

void Claim::refuse(std::uint64_t total) const {
  check_alone(total);
  throw ApiError(429, "server_busy",
                 concat("other requests hold most of the ", format_bytes(budget_->limit_),
                        " of memory that is set aside for them; try again shortly"));
}

void Claim::add(std::uint64_t bytes) {
  bytes_ += bytes;
  budget_->used_ += bytes;
  peak_ = std::max(peak_, bytes_);
}

}  // namespace weir::server
