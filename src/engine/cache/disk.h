#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "engine/cache/folder.h"
#include "engine/cache/tree.h"
#include "engine/settings.h"

namespace weir::engine {

/// The cache's second tier. Files are named by a hash of the prefix that they end, so conversations
/// share their common pages, and a look-up needs no index that two processes would have to agree
/// on.
///
/// A thread of its own writes. It asks for the few blocks that the folder lacks, and between two
/// steps the scheduler's thread copies them out of the tree. That thread calls all here but `load`.
class Disk {
 public:
  /// Copies the page in which the first `end` tokens end, and then the state after the whole prefix
  /// if `out` is longer than a page. False if the tree no longer has them.
  using Fetch = std::function<bool(Prefix prefix, int end, std::span<std::byte> out)>;

  /// Takes a sequence's page with that index, and then the state if `bytes` is longer than a page.
  /// False if no more is wanted.
  using Store = std::function<bool(int page, std::span<const std::byte> bytes)>;

  /// The host memory that it uses.
  static std::uint64_t buffer_bytes(std::uint64_t page_bytes, std::uint64_t slot_bytes);

  Disk(const Settings& settings, const Hash& model, std::size_t page_bytes, std::size_t slot_bytes);
  ~Disk();  ///< It must not be busy.

  /// Restores the longest part of the prefix that it can, if that is longer than the `beyond`
  /// tokens which the caller has. Returns the tokens that the caller then has. A Restore calls it.
  int load(Prefix prefix, int beyond, const Store& store);

  /// Queues the prefix to be made resumable at each of `ends`, which rise.
  void save(Prefix prefix, std::vector<int> ends);

  /// Whether `serve` has more to do, now or later.
  bool busy() const;
  void serve(const Fetch& fetch);

 private:
  struct Entry {
    std::string salt;
    std::vector<Token> tokens;
    std::vector<int> ends;
  };

  /// What the writer waits for: blocks on the way to one end, laid out in its buffer.
  struct Order {
    Prefix prefix;
    std::span<const Block> blocks;
    bool filled = false;
  };

  std::size_t size_of(const Block& block) const;
  void pass_notices();
  void run();
  void write(const Entry& entry);
  bool order(Prefix prefix, std::span<const Block> blocks);

  const Hash model_;
  const std::size_t page_bytes_;
  const std::size_t slot_bytes_;
  const std::chrono::seconds expiry_period_;
  const std::function<void(std::string_view)> notice_;
  std::vector<std::byte> read_buffer_;
  std::vector<std::byte> write_buffer_;

  mutable std::mutex mutex_;  ///< Guards the next five.
  std::deque<Entry> queue_;
  bool writing_ = false;
  Order* order_ = nullptr;
  std::vector<std::string> notices_;
  bool stopping_ = false;
  std::condition_variable wake_;

  Folder folder_;
  std::thread writer_;
};

}  // namespace weir::engine
