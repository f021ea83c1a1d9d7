#include "server/response_store.h"

#include <algorithm>

namespace weir::server {
namespace {

std::uint64_t bytes_of(const StoredResponse& turn) {
  constexpr std::uint64_t overhead = 400;  // Of an entry in the indices, and its allocations.
  std::uint64_t bytes = overhead + turn.response.size();
  for (const auto* items : {&turn.input, &turn.output}) {
    for (const auto& [id, json] : *items) bytes += overhead + 2 * id.size() + json.size();
  }
  return bytes;
}

/// One turn after another, since a long chain would overflow the stack.
void release(std::shared_ptr<const StoredResponse> turn) {
  thread_local std::vector<std::shared_ptr<const StoredResponse>>* queue = nullptr;
  if (queue) return queue->push_back(std::move(turn));
  std::vector<std::shared_ptr<const StoredResponse>> rest;
  queue = &rest;
  for (turn.reset(); !rest.empty(); turn.reset()) {
    turn = std::move(rest.back());
    rest.pop_back();
  }
  queue = nullptr;
}

}  // namespace

std::vector<const StoredResponse*> StoredResponse::turns() const {
  std::vector<const StoredResponse*> all;
  for (const StoredResponse* turn = this; turn; turn = turn->previous.get()) all.push_back(turn);
  std::ranges::reverse(all);
  return all;
}

void ResponseStore::set_limits(std::uint64_t bytes, std::chrono::seconds age) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes;
  age_ = age;
}

bool ResponseStore::put(const std::string& owner, StoredResponse response) {
  std::uint64_t whole = 0;
  for (const StoredResponse* turn : response.turns()) whole += bytes_of(*turn);
  if (whole > limit_) return false;
  const std::uint64_t bytes = bytes_of(response);

  const std::lock_guard lock(mutex_);
  make_room(bytes);
  *used_ += bytes;
  const auto free = [used = used_, bytes](StoredResponse* turn) {
    *used -= bytes;
    release(std::move(std::unique_ptr<StoredResponse>(turn)->previous));
  };
  Entry& entry = entries_.emplace_back(Entry{{owner, response.id}, Clock::now()});
  entry.response = std::shared_ptr<StoredResponse>(new StoredResponse(std::move(response)), free);
  by_id_[entry.key] = std::prev(entries_.end());
  for (const auto* items : {&entry.response->input, &entry.response->output}) {
    for (const auto& [id, json] : *items)
      entry.items.push_back(items_.emplace(Key{owner, id}, &json));
  }
  return true;
}

std::shared_ptr<const StoredResponse> ResponseStore::find(const std::string& owner,
                                                          const std::string& id) {
  const std::lock_guard lock(mutex_);
  make_room(0);
  const auto found = by_id_.find({owner, id});
  return found == by_id_.end() ? nullptr : found->second->response;
}

std::optional<std::string> ResponseStore::find_item(const std::string& owner,
                                                    const std::string& id) {
  const std::lock_guard lock(mutex_);
  make_room(0);
  const auto [first, last] = items_.equal_range({owner, id});
  return first == last ? std::nullopt : std::optional(*first->second);
}

bool ResponseStore::erase(const std::string& owner, const std::string& id) {
  const std::lock_guard lock(mutex_);
  make_room(0);
  const auto found = by_id_.find({owner, id});
  if (found == by_id_.end()) return false;
  drop(found->second);
  return true;
}

void ResponseStore::drop(std::list<Entry>::iterator entry) {
  for (const Items::iterator item : entry->items) items_.erase(item);
  by_id_.erase(entry->key);
  entries_.erase(entry);
}

/// What has expired goes too.
void ResponseStore::make_room(std::uint64_t bytes) {
  while (!entries_.empty() &&
         (*used_ + bytes > limit_ || Clock::now() - entries_.front().made >= age_)) {
    drop(entries_.begin());
  }
}

}  // namespace weir::server
