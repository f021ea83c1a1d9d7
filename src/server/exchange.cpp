#include "server/exchange.h"

#include <algorithm>

#include "base/preparation.h"
#include "server/protocols/writing.h"
#include "server/routes.h"

namespace weir::server {
namespace {

constexpr int client_closed_request = 499;      // nginx's status, for the log.
constexpr std::uint64_t heavy_bytes = 8 << 20;  // To fill so much takes some milliseconds.

/// One stretch of a worker's time.
class Shift final : public Allowance {
 public:
  Shift(std::shared_ptr<Exchange> exchange, Workers& workers)
      : exchange_(std::move(exchange)), workers_(workers) {}

  void take(std::uint64_t bytes) override {
    exchange_->claim().check(bytes);
    taken_ += bytes;
    if (taken_ >= heavy_bytes && !std::exchange(has_turn_, true)) workers_.await_turn();
    if (exchange_->over()) throw ApiError(client_closed_request, "hung_up", "the client has gone");
    exchange_->claim().take(bytes);
  }

  void pause() override {
    if (std::exchange(has_turn_, false)) workers_.end_turn();
  }

  void give_back(std::uint64_t bytes) noexcept override { exchange_->claim().give_back(bytes); }

 private:
  const std::shared_ptr<Exchange> exchange_;
  Workers& workers_;
  std::uint64_t taken_ = 0;
  bool has_turn_ = false;
};

/// A client's word, made fit for a header and for one field of the log.
std::string word(std::string_view text) {
  constexpr std::size_t longest = 100;
  std::string out(text.empty() ? "-" : text.substr(0, longest));
  std::ranges::replace_if(
      out, [](char letter) { return letter <= ' ' || letter > '~' || letter == ','; }, '?');
  return out;
}

}  // namespace

Exchange::Exchange(Service& service, HttpHead head, Responder& responder)
    : service_(service),
      responder_(responder),
      claim_(responder.claim()),
      head_(std::move(head)),
      id_(random_id()),
      headers_{{dialect_of(head_) == Dialect::anthropic ? "Request-Id" : "X-Request-Id", id_}} {}

void Exchange::prepare(std::function<void()> work, std::function<void(std::exception_ptr)> after) {
  Transport& transport = service_.transport;
  transport.workers().run([&transport, self = shared_from_this(), work = std::move(work),
                           after = std::move(after)]() mutable {
    const auto shift = std::make_shared<Shift>(std::move(self), transport.workers());
    std::exception_ptr failure;
    try {
      const Preparation preparation(shift);
      std::exchange(work, nullptr)();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    transport.post(std::bind_front(std::move(after), std::move(failure)));
    // The next heavy step may have another heap, and so would not reuse what this one has freed.
    if (transport.budget().wants_trim()) transport.budget().trim();
    shift->pause();
  });
}

void Exchange::hold_places(int places) {
  if (over_) return;
  const std::int64_t capacity = service_.capacity();
  if (places > capacity) {
    throw ApiError(400, "invalid_value",
                   concat("n and the prompts ask for ", places, " replies, and the server holds ",
                          capacity, " at once; ask for fewer, or raise --queue"),
                   "n");
  }
  if (service_.in_flight - places_ + places > capacity) {
    throw ApiError(429, "server_busy",
                   concat("the queue of ", service_.options.queue,
                          " is full; try again shortly, or raise --queue"));
  }
  service_.in_flight += places - std::exchange(places_, places);
}

void Exchange::add_headers(const Headers& headers) {
  headers_.insert(headers_.end(), headers.begin(), headers.end());
}

void Exchange::report_ignored(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    const std::size_t mark = path.find('#');
    const auto renamed =
        mark == path.npos ? field_names_.end() : field_names_.find(path.substr(0, mark));
    ignored_.push_back(
        word(renamed == field_names_.end() ? path : renamed->second + path.substr(mark)));
  }
}

void Exchange::settle_ignored() {
  constexpr std::size_t max_shown = 16;
  if (ignored_.empty()) return;
  std::string list;
  for (std::size_t i = 0; i < std::min(ignored_.size(), max_shown); ++i)
    list += concat(i > 0 ? "," : "", ignored_[i]);
  if (ignored_.size() > max_shown) list += ",...";
  ignored_.clear();
  headers_.emplace_back("X-Weir-Ignored", list);
  notes_.insert(0, " ignored=" + list);
}

ApiError Exchange::explain(const std::exception_ptr& failure) const {
  return ApiError::from(failure, dialect_of(head_), field_names_);
}

void Exchange::note(std::string_view fields) { (notes_ += ' ') += fields; }

// The message stays out, since it may quote the request.
void Exchange::note(const ApiError& error) {
  note(concat("error=", error.code()));
  if (!error.param().empty()) note("param=" + word(error.param()));
}

void Exchange::note_model(std::string_view id) { note("model=" + word(id)); }

void Exchange::respond(HttpResponse response) {
  if (over_) return;
  settle_ignored();
  response.headers.insert(response.headers.end(), headers_.begin(), headers_.end());
  if (response.status == 429 || response.status == 503) {
    response.headers.emplace_back("Retry-After", "1");
  }
  if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (dialect_of(head_) == Dialect::typesafe) {
    const auto took = std::chrono::round<std::chrono::microseconds>(Clock::now() - arrival_);
    response.headers.emplace_back("X-TypeSafe-Request-Id", id_);
    response.headers.emplace_back("Server-Timing",
                                  concat("total;dur=", static_cast<double>(took.count()) / 1000));
  }
  finish(response.status);
  responder_.respond(response);
}

void Exchange::refuse(const ApiError& error) {
  note(error);
  respond({error.status(), error.body(dialect_of(head_)).dump()});
}

void Exchange::begin_stream(const char* content_type) {
  if (over_) return;
  settle_ignored();
  add_headers(
      {{"Content-Type", content_type}, {"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}});
  responder_.begin_stream(headers_);
}

void Exchange::write(std::string_view bytes) {
  if (!over_) responder_.write(bytes);
}

void Exchange::end_stream() {
  if (over_) return;
  finish(200);
  responder_.end_stream();
}

void Exchange::abandon() {
  if (!over_) finish(client_closed_request);
}

void Exchange::finish(int status) {
  over_ = true;
  settle_ignored();
  service_.in_flight -= std::exchange(places_, 0);
  if (const std::uint64_t peak = claim_->peak(); peak >= heavy_bytes)
    note(concat("peak_mib=", peak >> 20));
  // Probes, scrapers and the page ask every second or so.
  const bool is_poll =
      (head_.path == "/health" || head_.path == "/metrics") && (status == 200 || status == 503);
  if (is_poll || (status < 500 && service_.options.is_quiet)) return;
  const auto took = std::chrono::round<std::chrono::milliseconds>(Clock::now() - arrival_);
  service_.log(concat(word(head_.method), ' ', word(head_.path), ' ', status, " id=", id_,
                      " ms=", took.count(), notes_));
}

}  // namespace weir::server
