#include "server/call.h"

#include "base/ascii.h"
#include "base/salt.h"
#include "server/decoding.h"
#include "server/exchange.h"
#include "server/relay.h"
#include "server/routes.h"

namespace weir::server {
namespace {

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
      service_.transport.offload([self = shared_from_this()] { self->prepare(); });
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
  void prepare() {
    std::shared_ptr<Body> json;
    try {
      if (exchange_->over()) return;
      std::string text = decompress(std::move(body_), exchange_->head().header("content-encoding"),
                                    service_.options.max_body_bytes());
      const Engine& engine = *service_.engine;
      const Context context{engine.model(), service_.options, exchange_->id(),
                            engine.info().options.context};
      if (const auto* decide = std::get_if<Route::Decide>(&route_->handler)) {
        Task task = (*decide)(exchange_->head(), std::move(text), context);
        if (task.decision) ignored_ = task.decision->ignored;
        if (task.decision) separate(task.decision->cache_salt);
        task_ = std::move(task);
      } else {
        json = Body::parse(decode_json(std::move(text)));
        if (const auto* compute = std::get_if<Route::Compute>(&route_->handler)) {
          answer_ = (*compute)(Cursor(json), context).dump();
        } else {
          task_ = std::get<Route::Translate>(route_->handler)(Cursor(json), context);
          separate(task_->request.cache_salt);
        }
        ignored_ = json->take_ignored();
      }
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    if (json) field_names_ = json->field_names();
    service_.transport.post(
        [self = shared_from_this()] { self->refusing([&] { self->proceed(); }); });
  }

  /// Those who hold different keys share nothing in the cache.
  void separate(std::string& salt) const {
    salt = narrow_salt(std::move(salt), "key", service_.guard.key_of(exchange_->head()));
  }

  void proceed() {
    exchange_->set_field_names(std::move(field_names_));
    if (failure_) std::rethrow_exception(failure_);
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

  // `prepare` alone uses these while it runs.
  std::string body_;
  std::string answer_;
  std::optional<Task> task_;
  FieldNames field_names_;
  std::vector<std::string> ignored_;
  std::exception_ptr failure_;
};

}  // namespace

std::shared_ptr<Receiver> make_call(Service& service, HttpHead head, Responder& responder) {
  return std::make_shared<Call>(service, std::move(head), responder);
}

}  // namespace weir::server
