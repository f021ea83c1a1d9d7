#include "hub/transfer.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <future>
#include <mutex>
#include <utility>

#include "base/error.h"

namespace weir::hub {
namespace {

constexpr std::size_t connections = 8;
constexpr std::uint64_t min_read = 32 << 10;
constexpr std::uint64_t min_piece = 1 << 20;
constexpr std::uint64_t max_piece = 8 << 20;  // One for each connection waits in memory.

/// Fetches the rest of a file in pieces, each connection on a thread of its own.
class Pieces {
 public:
  /// `http` has just fetched some of the file.
  Pieces(const HttpClient& http, const Address& address) : address_(address) {
    const Observer collector{.notice = [this](std::string_view notice) {
      const std::lock_guard lock(mutex_);
      notices_.emplace_back(notice);
    }};
    while (lines_.size() < connections)
      lines_.push_back({http.another(collector), http.last_url()});
  }
  ~Pieces() { abandoned_ = true; }

  void append_to(PartialBlob& blob, const Observer& observer) {
    const std::uint64_t length = blob.length().value_or(0);
    const std::uint64_t piece = std::clamp(length / connections, min_piece, max_piece);
    std::uint64_t next = blob.size();
    for (std::size_t begun = 0; blob.size() < length;) {
      for (; next < length && coming_.size() < connections; next += piece) {
        coming_.push_back(std::async(std::launch::async, &Pieces::fetch, this,
                                     std::ref(lines_[begun++ % connections]), next,
                                     std::min(next + piece, length), length));
      }
      const auto pause = std::chrono::milliseconds(100);
      if (coming_.front().wait_for(pause) == std::future_status::ready) {
        blob.append(coming_.front().get());
        coming_.pop_front();
      } else {
        blob.append({});  // Its progress is where a caller may interrupt.
      }
      for (const std::string& notice : take_notices()) notify(observer, notice);
    }
  }

 private:
  struct Line {
    HttpClient http;
    std::string url;  ///< Past the redirect, since the hub counts each request against its limit.
  };

  class Piece final : public RangeSink {
   public:
    using RangeSink::RangeSink;
    void append(std::string_view more) override {
      if (*abandoned) fail(ErrorKind::network, "the download was abandoned");
      RangeSink::append(more);
    }
    const std::atomic<bool>* abandoned = nullptr;
  };

  std::string fetch(Line& line, std::uint64_t first, std::uint64_t end, std::uint64_t length) {
    Piece piece(first, end, length);
    piece.abandoned = &abandoned_;
    piece.bytes.reserve(end - first);
    try {
      line.http.get(line.url, address_.what, piece);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::hub_refused) throw;
      line.http.get(address_.url, address_.what, piece);  // The signed link has expired.
      line.url = line.http.last_url();
    }
    return std::move(piece.bytes);
  }

  std::vector<std::string> take_notices() {
    const std::lock_guard lock(mutex_);
    return std::exchange(notices_, {});
  }

  const Address& address_;
  std::mutex mutex_;  ///< Guards `notices_`.
  std::vector<std::string> notices_;
  std::atomic<bool> abandoned_ = false;
  std::vector<Line> lines_;
  std::deque<std::future<std::string>> coming_;  ///< Last, as its destructor waits for the threads.
};

}  // namespace

void download(HttpClient& http, const Address& address, const std::filesystem::path& target,
              const FileInfo& file, const Observer& observer) {
  PartialBlob blob(target, file, progress_of(observer, "downloading " + address.path, file));
  // What an earlier run left may be spoilt, so a wrong hash earns one more try from the start.
  for (int tries = 0; tries < 2; ++tries) {
    // The first piece goes alone. A server that knows no ranges answers it with the whole file.
    blob.want_up_to(blob.size() + min_piece);
    if (blob.size() < file.size) http.get(address.url, address.what, blob);
    if (blob.size() < file.size) Pieces(http, address).append_to(blob, observer);
    if (blob.commit()) return;
  }
  fail(ErrorKind::network, address.what, " arrived twice with the wrong hash, and was dropped; ",
       "check HF_ENDPOINT and the proxy");
}

File::Fetch read_remotely(std::shared_ptr<HttpClient> http, Address address, std::uint64_t size) {
  return [http = std::move(http), address = std::move(address), size, start = std::string()](
             std::uint64_t offset, std::span<std::byte> out) mutable {
    const auto get = [&](std::uint64_t first, std::uint64_t end) {
      RangeSink sink(first, end, size);
      http->get(address.url, address.what, sink);
      return std::move(sink.bytes);
    };
    const std::uint64_t end = offset + out.size();
    if (offset > start.size()) {
      std::memcpy(out.data(), get(offset, end).data(), out.size());
      return;
    }
    if (end > start.size()) start += get(start.size(), std::min(std::max(end, min_read), size));
    std::memcpy(out.data(), &start[offset], out.size());
  };
}

}  // namespace weir::hub
