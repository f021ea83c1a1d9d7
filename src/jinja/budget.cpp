#include "jinja/budget.h"

namespace weir::jinja {
namespace {

thread_local Budget* current = nullptr;

}  // namespace

Budget::Budget(std::uint64_t steps, std::uint64_t bytes) : steps_(steps), bytes_(bytes) {
  current = this;
}

Budget::~Budget() { current = nullptr; }

void Budget::spend(std::uint64_t steps) {
  if (!current) return;
  if (steps > current->steps_) fault("it takes too many steps");
  current->steps_ -= steps;
}

void Budget::check_room(std::uint64_t bytes) {
  if (current && bytes > current->bytes_) fault("it takes too much memory");
}

Budget::Holding::Holding(std::uint64_t bytes) : budget_(current), bytes_(bytes) {
  check_room(bytes);
  spend_bytes(bytes);
  if (budget_) budget_->bytes_ -= bytes;
}

Budget::Holding::~Holding() {
  if (budget_) budget_->bytes_ += bytes_;
}

}  // namespace weir::jinja
