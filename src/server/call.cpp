#include "server/call.h"

#include <openssl/sha.h>

#include "base/ascii.h"
#include "base/hex.h"
#include "base/preparation.h"
#include "base/salt.h"
#include "server/decoding.h"
#include "server/exchange.h"
#include "server/relay.h"
#include "server/routes.h"

namespace weir::server {
namespace {

/// The cache keeps a salt for as long as its entries, so a long one gives way to its digest.
std::string shorten(std::string salt) {
  if (salt.size() <= 256) return salt;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  SHA256(reinterpret_cast<const unsigned char*>(salt.data()), salt.size(), digest.data());
  std::string name = "sha256 ";
  for (const unsigned char byte : digest) name += to_hex(byte, 2);
  return name;
}

class Call final : public Receiver, public std::enable_shared_from_this<Call> {
 public:
  Call(Service& service, HttpHead head, Responder& responder)
      : service_(service),
        exchange_(std::make_shared<Exchange>(service, std::move(head), responder)) {}

  void on_head() override {
    refusing([&] { screen(exchange_->head()); });
  }

  void on_body(std::string body) override {
    refusing([&] {
      if (const auto* describe = std::get_if<Route::Describe>(&route_->handler)) {
        return exchange_->respond((*describe)(service_, exchange_->head()));
      }
      exchange_->hold_places(1);
      body_ = std::move(body);
      const auto self = shared_from_this();
      exchange_->prepare([self] { self->read(); },
                         [self](const std::exception_ptr& failure) {
                           self->refusing([&] { self->proceed(failure); });
                         });
    });
  }

  void on_fault(const ApiError& error) override { exchange_->refuse(error); }
  void on_silence() override { relay_->keep_alive(); }

  void on_hang_up() override {
    if (relay_) relay_->cancel();
    exchange_->abandon();
  }

 private:
  template <class Step>
  void refusing(Step&& step) {
    try {
      step();
    } catch (const std::exception&) {
      exchange_->refuse(exchange_->explain(std::current_exception()));
    }
  }

  void screen(const HttpHead& head) {
    service_.guard.check_site(head);
    exchange_->add_headers(cors_headers(head));
    if (head.method == "OPTIONS") return exchange_->respond({.status = 204});
    route_ = find_route(head.path);
    if (!route_) {
      throw ApiError(404, "not_found",
                     concat("there is no route ", quote(head.path), "; the chat routes are ",
                            "/v1/chat/completions, /v1/responses and /v1/messages"));
    }
    if (!route_->open) service_.guard.check_key(head);
    if (const std::string_view method = route_->method();
        method != (head.method == "HEAD" ? "GET" : head.method)) {
      exchange_->add_headers({{"Allow", std::string(method)}});
      // Codex tries a WebSocket first, and this status sends it straight to HTTP.
      const bool upgrade = lower_case(head.header("upgrade")) == "websocket";
      throw ApiError(upgrade ? 426 : 405, "method_not_allowed",
                     concat(route_->path, " takes ", method, " only"));
    }
    if (!route_->open && !service_.engine) {
      throw ApiError(503, "loading", "the model is still loading; try again shortly");
    }
  }

  /// Off the I/O thread: a long conversation takes a while to parse, render and encode.
  void read() {
    const HttpHead& head = exchange_->head();
    const std::size_t sent = body_.size();
    std::string text = decompress(std::exchange(body_, {}), head.header("content-encoding"),
                                  service_.options.max_body_bytes());
    exchange_->claim().take(text.size() - std::min(text.size(), sent));
    Preparation::charge(text.size());  // For the copy that is made as it is read.
    const Engine& engine = *service_.engine;
    const Context context{engine.model(), service_.options, exchange_->id(),
                          engine.info().options.context};
    if (const auto* decide = std::get_if<Route::Decide>(&route_->handler)) {
      Task task = (*decide)(head, std::move(text), context);
      if (task.decision) ignored_ = task.decision->ignored;
      if (task.decision) separate(task.decision->cache_salt);
      task_ = std::move(task);
      return;
    }
    const std::shared_ptr<Body> json = Body::parse(decode_json(std::move(text)));
    const std::shared_ptr<void> at_end(nullptr, [&](void*) { field_names_ = json->field_names(); });
    if (const auto* compute = std::get_if<Route::Compute>(&route_->handler)) {
      answer_ = (*compute)(Cursor(json), context).dump();
    } else {
      task_ = std::get<Route::Translate>(route_->handler)(Cursor(json), context);
      separate(task_->request.cache_salt);
    }
    ignored_ = json->take_ignored();
  }

  /// Those who hold different keys share nothing in the cache.
  void separate(std::string& salt) const {
    salt = narrow_salt(shorten(std::exchange(salt, {})), "key",
                       service_.guard.key_of(exchange_->head()));
    salt.shrink_to_fit();
  }

  void proceed(const std::exception_ptr& failure) {
    exchange_->set_field_names(std::move(field_names_));
    if (failure) std::rethrow_exception(failure);
    exchange_->report_ignored(ignored_);
    if (!task_) return exchange_->respond({.body = std::move(answer_)});
    if (exchange_->over()) return;
    relay_ = std::make_shared<Relay>(service_, exchange_, std::move(*task_));
    relay_->start();
  }

  Service& service_;
  const std::shared_ptr<Exchange> exchange_;
  const Route* route_ = nullptr;
  std::shared_ptr<Relay> relay_;

  // `read` alone uses these while it runs.
  std::string body_;
  std::string answer_;
  std::optional<Task> task_;
  FieldNames field_names_;
  std::vector<std::string> ignored_;
};

}  // namespace

std::shared_ptr<Receiver> make_call(Service& service, HttpHead head, Responder& responder) {
  return std::make_shared<Call>(service, std::move(head), responder);
}

}  // namespace weir::server
