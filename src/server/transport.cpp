#include "server/transport.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <limits>
#include <optional>
#include <set>
#include <sstream>
#include <thread>

#include "base/ascii.h"
#include "base/error.h"
#include "os/process.h"

namespace weir::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::beast::buffers_to_string;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::size_t max_head_bytes = 32 << 10;
constexpr std::size_t read_size = 64 << 10;
constexpr std::size_t min_upload_rate = 16 << 10;  // Bytes a second, after the client timeout.
constexpr auto idle_timeout = 10min;
constexpr auto sweep_interval = 250ms;

/// A request target's path, with no doubled or final slash. A client that takes the server for its
/// proxy sends a whole URL as the target.
std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  if (const std::size_t scheme = target.find("://"); scheme < target.find('/')) {
    const std::size_t slash = target.find('/', scheme + 3);
    target = slash == target.npos ? "/" : target.substr(slash);
  }
  std::string path;
  for (const char letter : target) {
    if (letter != '/' || !path.ends_with('/')) path += letter;
  }
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

class Connection;

/// What the connections share.
struct Site {
  TransportOptions options;
  Transport::Accept accept;
  std::set<std::shared_ptr<Connection>> connections;
  std::shared_ptr<Budget> budget = std::make_shared<Budget>();
  bool draining = false;
};

/// Reads all the time, even while it answers, which is how it sees a hang-up at once.
class Connection final : public Responder, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, tcp::socket socket) : site_(site), socket_(std::move(socket)) {
    error_code ignored;
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    std::ignore = socket_.non_blocking(true, ignored);
  }

  void await_request() {
    parser_.emplace();
    parser_->header_limit(max_head_bytes);
    parser_->body_limit(std::numeric_limits<std::uint64_t>::max());
    head_bytes_ = upload_bytes_ = 0;
    input_.shrink_to_fit();
    sending_.shrink_to_fit();
    unsent_.shrink_to_fit();
    enter(State::idle);
    parse();
    await_input();
  }

  void respond(const HttpResponse& response) override {
    http::response_header<> head;
    head.result(response.status);
    if (head.result() != http::status::no_content) {
      head.set(http::field::content_type, response.content_type);
      head.set(http::field::content_length, concat(response.body.size()));
    }
    send_head(head, response.headers);
    if (parser_->get().method() != http::verb::head) send(response.body);
    end_answer();
  }

  void begin_stream(const Headers& headers) override {
    reusable_ = reusable_ && is_http_1_1();
    http::response_header<> head;
    if (is_http_1_1()) head.set(http::field::transfer_encoding, "chunked");
    send_head(head, headers);
    enter(State::streaming);
  }

  void write(std::string_view bytes) override {
    if (bytes.empty()) return;
    if (!is_http_1_1()) return send(bytes);
    send(buffers_to_string(http::make_chunk(asio::buffer(bytes.data(), bytes.size()))));
  }

  void end_stream() override {
    if (is_http_1_1()) send(buffers_to_string(http::make_chunk_last()));
    end_answer();
  }

  std::shared_ptr<Claim> claim() const override { return claim_; }

  /// Acts on whatever has taken too long.
  void check_clock(Clock::time_point now) {
    const auto timeout = site_.options.client_timeout;
    const auto in_state = now - entered_;
    if (!sending_.empty()) {
      if (now - last_sent_ > timeout) close();
    } else if (state_ == State::idle) {
      if (site_.draining || in_state > idle_timeout) close();
    } else if (state_ == State::head || state_ == State::body) {
      const auto allowance = std::chrono::seconds(upload_bytes_ / min_upload_rate);
      if (now - last_received_ <= timeout && in_state <= timeout + allowance) return;
      fault({408, "request_timeout",
             concat("the request came too slowly; --client-timeout is ", timeout.count(), " s")});
    } else if (state_ == State::streaming) {
      if (now - last_sent_ >= site_.options.keep_alive) std::shared_ptr(receiver_)->on_silence();
    } else if (state_ == State::lingering) {
      if (site_.draining || in_state > timeout) close();
    }
  }

  void close() {
    if (state_ == State::closed) return;
    const auto self = shared_from_this();
    enter(State::closed);
    error_code ignored;
    std::ignore = socket_.close(ignored);
    site_.connections.erase(self);
    if (const auto receiver = std::exchange(receiver_, {})) receiver->on_hang_up();
  }

  /// Whatever goes wrong in `step` ends this connection only.
  template <class Step>
  void guarded(Step&& step) {
    try {
      if (state_ != State::closed) step();
    } catch (const std::exception&) {
      close();
    }
  }

 private:
  enum class State {
    idle,
    head,
    body,
    answering,
    streaming,
    flushing,   ///< The answer has ended, and some of it is unsent.
    lingering,  ///< Discarding a refused body: to close on it would destroy the answer in transit.
    closed,
  };

  void enter(State state) {
    state_ = state;
    entered_ = last_received_ = Clock::now();
    if (state == State::idle || state == State::lingering || state == State::closed) claim_.reset();
  }

  bool is_http_1_1() const { return parser_->get().version() >= 11; }

  // Waits for readiness instead of starting a read, so that an idle connection holds no buffer.
  void await_input() {
    if (awaiting_input_ || state_ == State::closed || input_.size() >= 2 * read_size) return;
    awaiting_input_ = true;
    socket_.async_wait(tcp::socket::wait_read, [self = shared_from_this()](error_code) {
      self->awaiting_input_ = false;
      self->guarded([&] { self->receive(); });
    });
  }

  void receive() {
    error_code error;
    input_.commit(socket_.read_some(input_.prepare(read_size), error));
    if (error && error != asio::error::would_block) {
      if (state_ != State::flushing) close();
      return;
    }
    last_received_ = Clock::now();
    if (state_ == State::lingering) input_.clear();
    parse();
    await_input();
  }

  void parse() {
    while (state_ == State::idle && input_.size() > 0) {
      // Some clients end a body with a line break that its length does not count.
      const char first = *static_cast<const char*>(input_.data().data());
      if (first == '\r' || first == '\n') {
        input_.consume(1);
      } else {
        enter(State::head);
      }
    }
    while ((state_ == State::head || state_ == State::body) && input_.size() > 0) {
      error_code error;
      const std::size_t used = parser_->put(input_.data(), error);
      input_.consume(used);
      if (state_ == State::head) head_bytes_ += used;
      const bool starved = error == http::error::need_more;
      if (error == http::error::header_limit || head_bytes_ > max_head_bytes ||
          (starved && input_.size() > max_head_bytes)) {
        return fault({431, "request_too_large",
                      concat("the headers are larger than ", format_bytes(max_head_bytes))});
      }
      if (starved) return;
      if (error) {
        return fault({400, "invalid_http",
                      concat("this is not HTTP/1.1: ", error.message(),
                             "; end its lines with CRLF, and use http:// rather than https://")});
      }
      if (state_ == State::head && parser_->is_header_done()) take_head();
      if (state_ == State::body) take_body();
    }
  }

  std::shared_ptr<Receiver> receiver() {
    if (receiver_) return receiver_;
    const auto& request = parser_->get();
    HttpHead head{request.method_string(), path_of(request.target())};
    const std::string_view target = request.target();
    if (const std::size_t mark = target.find('?'); mark != target.npos)
      head.query = target.substr(mark + 1);
    for (const auto& field : request) {
      head.headers.emplace_back(lower_case(field.name_string()), field.value());
    }
    claim_ = std::make_shared<Claim>(site_.budget);
    return receiver_ = site_.accept(std::move(head), *this);
  }

  void take_head() {
    const auto& request = parser_->get();
    if (request.count(http::field::transfer_encoding) > 0 && !parser_->chunked()) {
      return fault({400, "invalid_http", "the only Transfer-Encoding supported is chunked"});
    }
    enter(State::body);
    reusable_ = parser_->keep_alive();
    receiver()->on_head();
    if (state_ != State::body || !fits(parser_->content_length().value_or(0), false)) return;
    if (is_http_1_1() && lower_case(request[http::field::expect]) == "100-continue") {
      send("HTTP/1.1 100 Continue\r\n\r\n");
    }
  }

  void take_body() {
    std::string& body = parser_->get().body();
    if (!fits(body.size(), true) || !parser_->is_done()) return;
    enter(State::answering);
    receiver()->on_body(std::move(body));
  }

  /// A body counts from when it arrives until it is answered, since its parsed form lives on.
  bool fits(std::uint64_t body_bytes, bool has_arrived) try {
    if (body_bytes > site_.options.max_body_bytes) {
      throw ApiError(413, "request_too_large",
                     concat("the body is larger than ", format_bytes(site_.options.max_body_bytes),
                            "; --max-body raises the limit"));
    }
    if (!has_arrived) {
      claim_->check(body_bytes);
    } else if (body_bytes > upload_bytes_) {
      claim_->take(body_bytes - std::exchange(upload_bytes_, body_bytes));
    }
    return true;
  } catch (const ApiError& error) {
    fault(error);
    return false;
  }

  void fault(const ApiError& error) {
    reusable_ = false;
    faulted_ = true;
    std::string().swap(parser_->get().body());
    receiver()->on_fault(error);
  }

  void send_head(http::response_header<>& head, const Headers& headers) {
    reusable_ = reusable_ && parser_->is_done() && !site_.draining;
    head.set(http::field::connection, reusable_ ? "keep-alive" : "close");
    for (auto [name, value] : headers) {
      std::erase_if(value, [](char letter) { return letter < ' ' || letter > '~'; });
      head.insert(name, value);
    }
    send((std::ostringstream() << head).str());
  }

  void end_answer() {
    receiver_.reset();
    enter(State::flushing);
    if (sending_.empty()) flush();
  }

  void send(std::string_view bytes) {
    claim_->add_unsent(bytes.size());
    unsent_ += bytes;
    if (sending_.empty() && !unsent_.empty()) flush();
  }

  void flush() {
    if (sent_ == sending_.size()) {
      claim_->remove_unsent(sent_);
      sending_ = std::exchange(unsent_, {});
      sent_ = 0;
    }
    last_sent_ = Clock::now();
    if (sending_.empty()) {
      if (state_ == State::flushing) after_answer();
      return;
    }
    socket_.async_write_some(asio::buffer(sending_) + sent_,
                             [self = shared_from_this()](error_code error, std::size_t bytes) {
                               if (error) return self->close();
                               self->sent_ += bytes;
                               self->guarded([&] { self->flush(); });
                             });
  }

  void after_answer() {
    if (reusable_ && !site_.draining) return await_request();
    if (parser_->is_done() && !faulted_ && input_.size() == 0) return close();
    error_code ignored;
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
    enter(State::lingering);
    input_.clear();
    await_input();
  }

  Site& site_;
  tcp::socket socket_;
  State state_ = State::idle;
  Clock::time_point entered_, last_received_, last_sent_;

  boost::beast::flat_buffer input_;
  std::optional<http::request_parser<http::string_body>> parser_;
  std::shared_ptr<Receiver> receiver_;
  std::size_t head_bytes_ = 0;
  std::size_t upload_bytes_ = 0;
  std::shared_ptr<Claim> claim_;
  bool awaiting_input_ = false;
  bool reusable_ = false;
  bool faulted_ = false;

  std::string sending_;  ///< Not empty while a write is under way; `sent_` bytes of it have gone.
  std::size_t sent_ = 0;
  std::string unsent_;
};

}  // namespace

class Transport::Listener {
 public:
  explicit Listener(const TransportOptions& options) : site_{options} {
    system::allow_many_files();
    try {
      const auto found = tcp::resolver(io).resolve(options.host, concat(options.port));
      endpoint = *found.begin();
      for (const auto& entry : found) {
        if (!endpoint.address().is_v4() && entry.endpoint().address().is_v4()) endpoint = entry;
      }
      acceptor_ = tcp::acceptor(io, endpoint, system::needs_address_reuse());
      endpoint = acceptor_.local_endpoint();
    } catch (const boost::system::system_error& error) {
      fail(ErrorKind::resources, "cannot listen on ", quote(options.host), " port ", options.port,
           ": ", error.code().message(), "; choose another --host or --port");
    }
  }

  void start(Accept accept) {
    site_.accept = std::move(accept);
    sweep();
    thread_ = std::thread([this] { io.run(); });
  }

  void drain_on_signal(std::function<void()> on_drain) {
    signals_.add(SIGTERM);
    signals_.add(SIGINT);
    signals_.async_wait([this, on_drain = std::move(on_drain)](error_code, int) {
      site_.draining = true;
      error_code ignored;
      std::ignore = acceptor_.close(ignored);
      on_drain();
      signals_.async_wait([this](error_code, int) {
        for (const auto& connection : std::set(site_.connections)) connection->close();
      });
    });
  }

  void wait() {
    if (thread_.joinable()) thread_.join();
    workers.stop();
  }

  Budget& budget() const { return *site_.budget; }

  asio::io_context io;
  Workers workers;
  tcp::endpoint endpoint;

 private:
  // After a failure, such as no file descriptor left, the next sweep tries again.
  void await_connection() {
    accepting_ = true;
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      accepting_ = false;
      if (error || site_.draining) return;
      const auto connection = std::make_shared<Connection>(site_, std::move(socket));
      site_.connections.insert(connection);
      connection->await_request();
      await_connection();
    });
  }

  void trim() try {
    workers.run([this] { budget().trim(); });
  } catch (const std::system_error&) {
    // No thread could start. The next sweep tries again.
  }

  /// One timer serves every deadline, so that a token costs no timer call.
  void sweep() {
    const auto now = Clock::now();
    for (const auto& each : std::vector(site_.connections.begin(), site_.connections.end())) {
      each->guarded([&] { each->check_clock(now); });
    }
    if (site_.draining && site_.connections.empty()) return io.stop();
    if (!site_.draining && !accepting_) await_connection();
    if (budget().wants_trim()) trim();
    timer_.expires_after(sweep_interval);
    timer_.async_wait([this](error_code) { sweep(); });
  }

  Site site_;
  tcp::acceptor acceptor_{io};
  asio::steady_timer timer_{io};
  asio::signal_set signals_{io};
  bool accepting_ = false;
  std::thread thread_;
};

Transport::Transport(const TransportOptions& options)
    : listener_(std::make_unique<Listener>(options)) {}

Transport::~Transport() {
  stop();
  wait();
}

std::string Transport::url() const {
  const auto address = listener_->endpoint.address();
  const std::string host = address.to_string();
  return concat("http://", address.is_v6() ? concat('[', host, ']') : host, ':',
                listener_->endpoint.port());
}

bool Transport::is_loopback() const { return listener_->endpoint.address().is_loopback(); }

void Transport::start(Accept accept) { listener_->start(std::move(accept)); }

void Transport::drain_on_signal(std::function<void()> on_drain) {
  listener_->drain_on_signal(std::move(on_drain));
}

void Transport::wait() { listener_->wait(); }
void Transport::stop() { listener_->io.stop(); }
void Transport::post(std::function<void()> work) { asio::post(listener_->io, std::move(work)); }

Workers& Transport::workers() const { return listener_->workers; }
Budget& Transport::budget() const { return listener_->budget(); }

}  // namespace weir::server
