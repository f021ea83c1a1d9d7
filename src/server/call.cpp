#include "server/call.h"

#include "base/ascii.h"
#include "base/preparation.h"
#include "base/salt.h"
#include "server/decoding.h"
#include "server/exchange.h"
#include "server/protocols/ollama.h"
#include "server/protocols/reading.h"
#include "server/relay.h"
#include "server/routes.h"

namespace weir::server {
namespace {

/// The cache keeps a salt for as long as its entries, so a long one gives way to its digest.
std::string shorten(std::string salt) {
  if (salt.size() <= 256) return salt;
  return "sha256 " + sha256_hex(salt);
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
      prepare();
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
    const std::string_view method = head.method == "HEAD" ? "GET" : std::string_view(head.method);
    route_ = find_route(head.path, method);
    if (!route_) throw no_route(head.path);
    if (!route_->open) service_.guard.check_key(head);
    if (route_->method != method) {
      exchange_->add_headers({{"Allow", std::string(route_->method)}});
      // Codex tries a WebSocket first, and this status sends it straight to HTTP.
      const bool upgrade = lower_case(head.header("upgrade")) == "websocket";
      throw ApiError(upgrade ? 426 : 405, "method_not_allowed",
                     concat(route_->path, " takes ", route_->method, ", not ", quote(method)));
    }
    if (!route_->open && !service_.is_ready) {
      throw ApiError(503, "loading", "the model is still loading; try again shortly");
    }
  }

  void prepare() {
    const auto self = shared_from_this();
    exchange_->prepare([self] { self->read(); },
                       [self](const std::exception_ptr& failure) {
                         self->refusing([&] { self->proceed(failure); });
                       });
  }

  /// Off the I/O thread: a long conversation takes a while to parse, render and encode. If its
  /// model has to be loaded, a request waits as plain text, and comes here again.
  void read() {
    const HttpHead& head = exchange_->head();
    const auto* decide = std::get_if<Route::Decide>(&route_->handler);
    if (!model_) {
      const std::size_t sent = body_.size();
      body_ = decompress(std::move(body_), head.header("content-encoding"),
                         service_.options.max_body_bytes());
      exchange_->claim().take(body_.size() - std::min(body_.size(), sent));
    }
    Preparation::charge(body_.size());  // For the copy that is made as it is read.
    if (decide) {
      task_ = (*decide)(head, std::exchange(body_, {}), service_.options);
      ignored_ = task_->ignored;
      choose_model(task_->model);
      return separate(task_->request.cache_salt);
    }
    if (!model_) body_ = decode_json(std::move(body_));
    const std::shared_ptr<Body> json = Body::parse(body_);
    const std::shared_ptr<void> at_end(nullptr, [&](void*) { field_names_ = json->field_names(); });
    translate(Cursor(json));
    if (is_read()) ignored_ = json->take_ignored();
  }

  bool is_read() const { return task_ || !answer_.empty(); }

  void choose_model(std::string_view name) {
    model_ = &service_.models.find(name, route_->use);
    engine_ = service_.models.residence().try_lease(*model_, keep_alive_);
  }

  void translate(const Cursor& body) {
    if (const auto* inspect = std::get_if<Route::Inspect>(&route_->handler)) {
      answer_ = (*inspect)(body, service_).dump();
      return;
    }
    keep_alive_ = read_keep_alive(body["keep_alive"]);
    // A lone model goes by any name, even one that is no string.
    const std::string name =
        service_.models.are_several() ? body["model"].text_or("") : body["model"].value().text();
    if (keep_alive_ == KeepAlive::zero() && only_names_model(exchange_->head().path, body)) {
      service_.models.residence().dismiss(service_.models.find(name));
      answer_ = residence_reply(exchange_->head().path, name, "unload").dump();
      return;
    }
    if (!engine_) choose_model(name);
    if (!engine_) return;

    std::string().swap(body_);
    const Context context{.model = engine_->model(),
                          .options = service_.options,
                          .id = exchange_->id(),
                          .context = engine_->info().options.context,
                          .name = model_->spec.id,
                          .defaults = model_->spec.defaults,
                          .responses = {&service_.responses, std::string(key())},
                          .arrival = exchange_->arrival(),
                          .load_time = load_time_};
    if (const auto* compute = std::get_if<Route::Compute>(&route_->handler)) {
      answer_ = (*compute)(body, context).dump();
    } else if (only_names_model(exchange_->head().path, body)) {
      answer_ = residence_reply(exchange_->head().path, name, "load").dump();
    } else {
      task_ = std::get<Route::Translate>(route_->handler)(body, context);
      apply_defaults(context.defaults, task_->request);
      separate(task_->request.cache_salt);
    }
  }

  std::string_view key() const { return service_.guard.key_of(exchange_->head()); }

  /// Those who hold different keys share nothing in the cache.
  void separate(std::string& salt) const {
    salt = narrow_salt(shorten(std::exchange(salt, {})), "key", key());
    salt.shrink_to_fit();
  }

  void proceed(const std::exception_ptr& failure) {
    exchange_->set_field_names(std::move(field_names_));
    Lease engine = std::move(engine_);
    if (failure) std::rethrow_exception(failure);
    if (exchange_->over()) return;
    if (!engine && answer_.empty()) return await_model();
    if (model_ && service_.models.are_several()) exchange_->note_model(model_->spec.id);
    exchange_->report_ignored(ignored_);
    if (!task_) return exchange_->respond({.body = std::move(answer_)});
    relay_ = std::make_shared<Relay>(service_, exchange_, std::move(*task_), std::move(engine),
                                     model_->metrics);
    relay_->start();
  }

  void await_model() {
    const auto answer = [self = shared_from_this(), since = Exchange::Clock::now()](
                            Lease engine, const std::exception_ptr& failure) {
      self->service_.transport.post([self, since, engine = std::move(engine), failure]() mutable {
        self->load_time_ = Exchange::Clock::now() - since;
        self->refusing([&] { self->resume(std::move(engine), failure); });
      });
    };
    service_.models.residence().wish(
        {model_, keep_alive_, [exchange = exchange_] { return exchange->over(); }, answer});
  }

  void resume(Lease engine, const std::exception_ptr& failure) {
    exchange_->note(
        concat("load_ms=", std::chrono::round<std::chrono::milliseconds>(load_time_).count()));
    if (!engine) {
      const ApiError cause = ApiError::from(failure);
      throw ApiError(
          cause.status() == 503 ? 503 : 500, "model_not_loaded",
          concat("the model ", quote(model_->spec.id), " cannot be loaded: ", cause.what()));
    }
    engine_ = std::move(engine);
    task_ ? proceed(nullptr) : prepare();
  }

  Service& service_;
  const std::shared_ptr<Exchange> exchange_;
  const Route* route_ = nullptr;
  std::shared_ptr<Relay> relay_;

  // `read` alone uses these while it runs.
  ServedModel* model_ = nullptr;
  Lease engine_;
  std::optional<KeepAlive> keep_alive_;
  std::chrono::nanoseconds load_time_{};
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
