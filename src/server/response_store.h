#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace weir::server {

/// One turn of the Responses API, as JSON text.
struct StoredResponse {
  struct Item {
    std::string id;
    std::string json;
  };

  /// This turn and those before it, oldest first.
  std::vector<const StoredResponse*> turns() const;

  std::string id;
  std::shared_ptr<const StoredResponse>
      previous;  ///< It lives on here if it is deleted or expires.
  std::vector<Item> input;
  std::vector<Item> output;
  std::string response;
};

/// Responses in memory, within a size and an age. The oldest go first. Each has an owner, and for
/// any other it does not exist. Any thread may call this.
class ResponseStore {
 public:
  void set_limits(std::uint64_t bytes, std::chrono::seconds age);

  /// False if the response and the turns before it are more than the store can hold.
  bool put(const std::string& owner, StoredResponse response);
  std::shared_ptr<const StoredResponse> find(const std::string& owner, const std::string& id);
  std::optional<std::string> find_item(const std::string& owner, const std::string& id);
  bool erase(const std::string& owner, const std::string& id);

  bool is_enabled() const { return limit_ > 0; }

 private:
  using Clock = std::chrono::steady_clock;
  using Key = std::pair<std::string, std::string>;  // An owner, and an id.
  using Items = std::multimap<Key, const std::string*>;

  struct Entry {
    Key key;
    Clock::time_point made;
    std::shared_ptr<const StoredResponse> response;
    std::vector<Items::iterator> items;
  };

  void drop(std::list<Entry>::iterator entry);
  void make_room(std::uint64_t bytes);

  std::atomic<std::uint64_t> limit_ = 0;
  /// Of every response that is alive, whoever holds it.
  const std::shared_ptr<std::atomic<std::uint64_t>> used_ =
      std::make_shared<std::atomic<std::uint64_t>>(0);
  std::mutex mutex_;  ///< Guards all the rest.
  std::chrono::seconds age_{};
  std::list<Entry> entries_;  ///< Oldest first.
  std::map<Key, std::list<Entry>::iterator> by_id_;
  Items items_;
};

/// One client's part of a store, or of none.
struct Shelf {
  ResponseStore* store = nullptr;
  std::string owner;
};

}  // namespace weir::server
