// Code that turns a request into work declares the memory that it is about to take, so that a
// server can bound it. On a thread that is in no Preparation, all of this does nothing.
#pragma once

#include <cstdint>
#include <memory>

namespace weir {

/// What one request may have.
class Allowance {
 public:
  virtual ~Allowance() = default;

  /// These two are called by the preparing thread. Either may wait, or throw to end the work.
  virtual void take(std::uint64_t bytes) = 0;
  virtual void pause() = 0;

  /// From any thread.
  virtual void give_back(std::uint64_t bytes) noexcept = 0;
};

/// Memory that counts against the allowance of the thread that made this, for as long as it lives.
class Loan {
 public:
  Loan() = default;
  explicit Loan(std::uint64_t bytes);
  Loan(Loan&&) noexcept = default;
  Loan& operator=(Loan&& other) noexcept;
  ~Loan();

 private:
  friend class Preparation;

  std::shared_ptr<Allowance> lender_;
  std::uint64_t bytes_ = 0;
};

/// While it lives, this thread works for one request.
class Preparation {
 public:
  explicit Preparation(std::shared_ptr<Allowance> allowance);
  ~Preparation();
  Preparation(const Preparation&) = delete;
  Preparation& operator=(const Preparation&) = delete;

  /// For memory that has no one owner. It counts until the preparation ends.
  static void charge(std::uint64_t bytes);

  /// Between two pieces of work, when little is held: another request may now have its turn.
  static void pause();

 private:
  friend class Loan;

  Loan charged_;
};

}  // namespace weir
