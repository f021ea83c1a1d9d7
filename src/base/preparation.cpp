#include "base/preparation.h"

#include <utility>

namespace weir {
namespace {

thread_local Preparation* under_way = nullptr;

}  // namespace

Loan::Loan(std::uint64_t bytes) {
  if (!under_way) return;
  under_way->charged_.lender_->take(bytes);
  lender_ = under_way->charged_.lender_;
  bytes_ = bytes;
}

Loan& Loan::operator=(Loan&& other) noexcept {
  const Loan ended(std::move(*this));
  lender_ = std::move(other.lender_);
  bytes_ = other.bytes_;
  return *this;
}

Loan::~Loan() {
  if (lender_) lender_->give_back(bytes_);
}

Preparation::Preparation(std::shared_ptr<Allowance> allowance) {
  charged_.lender_ = std::move(allowance);
  under_way = this;
}

Preparation::~Preparation() { under_way = nullptr; }

void Preparation::charge(std::uint64_t bytes) {
  if (!under_way) return;
  under_way->charged_.lender_->take(bytes);
  under_way->charged_.bytes_ += bytes;
}

void Preparation::pause() {
  if (under_way) under_way->charged_.lender_->pause();
}

}  // namespace weir
