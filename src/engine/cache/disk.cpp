#include "engine/cache/disk.h"

#include <algorithm>
#include <utility>

namespace weir::engine {
namespace {

using ops::page_size;

constexpr std::size_t max_queued = 256;
constexpr std::uint64_t batch_bytes = 8 << 20;  // A millisecond or two of copying.

/// The names of a prefix's blocks.
class Names {
 public:
  Names(const Hash& model, Prefix prefix) : tokens_(prefix.tokens) {
    before_.push_back(hash(model, std::as_bytes(std::span(prefix.salt))));
    for (int end = page_size; end <= prefix.size(); end += page_size) before_.push_back(up_to(end));
  }

  Block page(int index) const { return {(index + 1) * page_size, before_[index + 1]}; }
  Block state(int end) const { return {end, up_to(end), true}; }

 private:
  Hash up_to(int end) const {
    const int last = (end - 1) / page_size;
    return hash(before_[last], std::as_bytes(tokens_.first(end).subspan(last * page_size)));
  }

  std::span<const Token> tokens_;
  std::vector<Hash> before_;  ///< Of all that comes before each page.
};

/// How often the folder is searched for what has expired, even while no request comes.
std::chrono::seconds expiry_period(std::chrono::duration<double> age) {
  using namespace std::chrono_literals;
  if (age == 0s) return 1h;
  return std::clamp<std::chrono::seconds>(std::chrono::ceil<std::chrono::seconds>(age / 16), 1s,
                                          1h);
}

int last_page(int end) { return (end - 1) / page_size; }

}  // namespace

std::uint64_t Disk::buffer_bytes(std::uint64_t page_bytes, std::uint64_t slot_bytes) {
  return page_bytes + slot_bytes + std::max(batch_bytes, page_bytes + slot_bytes);
}

Disk::Disk(const Settings& settings, const Hash& model, std::size_t page_bytes,
           std::size_t slot_bytes)
    : model_(model),
      page_bytes_(page_bytes),
      slot_bytes_(slot_bytes),
      expiry_period_(expiry_period(settings.cache_dir_age)),
      notice_(settings.notice),
      read_buffer_(page_bytes + slot_bytes),
      write_buffer_(buffer_bytes(page_bytes, slot_bytes) - read_buffer_.size()),
      folder_(settings.cache_dir, {settings.cache_dir_bytes, settings.cache_dir_age}, model,
              [this](std::string notice) {
                const std::lock_guard lock(mutex_);
                notices_.push_back(std::move(notice));
              }),
      writer_([this] { run(); }) {
  pass_notices();
}

Disk::~Disk() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  writer_.join();
}

std::size_t Disk::size_of(const Block& block) const {
  return page_bytes_ + (block.state ? slot_bytes_ : 0);
}

int Disk::load(Prefix prefix, int beyond, const Store& store) {
  const Names names(model_, prefix);
  std::vector<int> ends = folder_.state_ends();
  std::erase_if(ends, [&](int end) {
    return end <= beyond || end > prefix.size() || !folder_.has(names.state(end));
  });
  bool is_wanted = true;
  const auto restore = [&](const Block& block) {
    const auto bytes = std::span(read_buffer_).first(size_of(block));
    if (!is_wanted || !folder_.read(block, bytes)) return false;
    return is_wanted = store(last_page(block.end), bytes);
  };

  const bool pages_suffice = slot_bytes_ == 0;
  const int wanted = pages_suffice  ? prefix.size() / page_size
                     : ends.empty() ? 0
                                    : last_page(ends.front());
  int pages = beyond / page_size;
  while (pages < wanted && restore(names.page(pages))) ++pages;

  int restored = pages_suffice ? std::max(beyond, pages * page_size) : beyond;
  for (const int end : ends) {
    if (end > restored && last_page(end) <= pages && restore(names.state(end))) restored = end;
  }
  return restored;
}

void Disk::save(Prefix prefix, std::vector<int> ends) {
  Entry entry{prefix.salt, {prefix.tokens.begin(), prefix.tokens.end()}, std::move(ends)};
  const std::lock_guard lock(mutex_);
  if (queue_.size() == max_queued) queue_.pop_front();
  queue_.push_back(std::move(entry));
  wake_.notify_one();
}

bool Disk::busy() const {
  const std::lock_guard lock(mutex_);
  return writing_ || !queue_.empty() || !notices_.empty();
}

void Disk::serve(const Fetch& fetch) {
  pass_notices();
  const std::lock_guard lock(mutex_);
  if (!order_) return;
  std::span out = write_buffer_;
  order_->filled = std::ranges::all_of(order_->blocks, [&](const Block& block) {
    const auto own = out.first(size_of(block));
    out = out.subspan(own.size());
    // Any snapshot further on will do to find a page by.
    return fetch(block.state ? order_->prefix.first(block.end) : order_->prefix, block.end, own);
  });
  order_ = nullptr;
  wake_.notify_one();
}

void Disk::pass_notices() {
  std::vector<std::string> notices;
  {
    const std::lock_guard lock(mutex_);
    notices.swap(notices_);
  }
  for (const std::string& notice : notices) {
    if (notice_) notice_(notice);
  }
}

void Disk::run() {
  auto next_expiry = std::chrono::steady_clock::now() + expiry_period_;
  for (std::unique_lock lock(mutex_);; writing_ = false) {
    wake_.wait_until(lock, next_expiry, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    if (const auto now = std::chrono::steady_clock::now(); now >= next_expiry) {
      next_expiry = now + expiry_period_;
      lock.unlock();
      folder_.expire();
      lock.lock();
      continue;
    }
    const Entry entry = std::move(queue_.front());
    queue_.pop_front();
    writing_ = true;
    lock.unlock();
    write(entry);
    lock.lock();
  }
}

/// In the order of the tokens, so that whatever part is written can be used.
void Disk::write(const Entry& entry) {
  const Prefix prefix{entry.salt, entry.tokens};
  const Names names(model_, prefix);
  // A block is dated a little before those that it needs, and so is removed before them.
  const Folder::Time now = std::chrono::system_clock::now();
  const auto date = [&](int end) {
    return now - std::chrono::duration_cast<Folder::Time::duration>(std::chrono::nanoseconds(end));
  };
  const Folder::Time spare = date(prefix.size() + 1);

  std::vector<Block> missing;
  const auto want = [&](const Block& block) {
    if (!folder_.touch(block, date(block.end))) missing.push_back(block);
  };
  for (int page = 0; const int end : entry.ends) {
    while (page < last_page(end)) want(names.page(page++));
    want(names.state(end));
  }

  for (std::span rest = missing; !rest.empty();) {
    // A state goes alone, since its snapshot may have been evicted while the pages were not.
    std::size_t count = 1;
    while (count < rest.size() && !rest[0].state && !rest[count].state &&
           (count + 1) * page_bytes_ <= write_buffer_.size()) {
      ++count;
    }
    const auto blocks = rest.first(count);
    rest = rest.subspan(count);
    if (!order(prefix, blocks)) {
      if (blocks[0].state) continue;
      return;
    }
    for (std::size_t at = 0; const Block& block : blocks) {
      const auto bytes = std::span(write_buffer_).subspan(at, size_of(block));
      if (!folder_.write(block, bytes, date(block.end), spare)) return;
      at += bytes.size();
    }
  }
}

bool Disk::order(Prefix prefix, std::span<const Block> blocks) {
  Order order{prefix, blocks};
  std::unique_lock lock(mutex_);
  order_ = &order;
  wake_.wait(lock, [&] { return !order_; });
  return order.filled;
}

}  // namespace weir::engine
