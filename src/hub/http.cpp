#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include "base/error.h"
#include "hub/listing.h"

namespace weir::hub {
namespace {

constexpr int max_failures_in_a_row = 6;
constexpr long longest_wait_seconds = 300;  // The window of the hub's rate limit.

long status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

/// A header of the last response, or empty. One that is repeated is joined with commas.
std::string header_of(CURL* curl, const char* name) {
  std::string value;
  curl_header* header = nullptr;
  for (std::size_t i = 0; curl_easy_header(curl, name, i, CURLH_HEADER, -1, &header) == CURLHE_OK;
       ++i) {
    value += concat(i > 0 ? ", " : "", header->value);
  }
  return value;
}

/// A part of the URL that gave the last response, or of a `link` that is relative to that.
std::string url_part(CURL* curl, CURLUPart part, const std::string& link = {}) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  const char* base = nullptr;
  curl_easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &base);
  char* text = nullptr;
  if (curl_url_set(url.get(), CURLUPART_URL, base, 0) != CURLUE_OK ||
      (!link.empty() && curl_url_set(url.get(), CURLUPART_URL, link.c_str(), 0) != CURLUE_OK) ||
      curl_url_get(url.get(), part, &text, 0) != CURLUE_OK) {
    fail(ErrorKind::network, "the hub's answer has the malformed link ", quote(link),
         "; check HF_ENDPOINT and the proxy");
  }
  return std::unique_ptr<char, decltype(&curl_free)>(text, curl_free).get();
}

/// The length that the last response gives for the whole file, if it gives one.
std::optional<std::uint64_t> stated_length(CURL* curl) {
  const std::string text =
      header_of(curl, status_of(curl) == 206 ? "Content-Range" : "Content-Length");
  std::uint64_t length = 0;
  const auto read = std::from_chars(&text[text.rfind('/') + 1], text.data() + text.size(), length);
  return read.ec == std::errc() ? std::optional(length) : std::nullopt;
}

/// The seconds that the last response asks for, by Retry-After or `RateLimit: "api";r=0;t=55`.
std::optional<long> requested_wait(CURL* curl) {
  curl_off_t seconds = 0;  // Also for a date that is past, or for what libcurl cannot read.
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  if (seconds > 0 || header_of(curl, "Retry-After") == "0") return seconds;
  const std::string limit = header_of(curl, "RateLimit");
  const std::size_t reset = limit.rfind("t=");
  if (status_of(curl) != 429 || reset == limit.npos) return std::nullopt;
  return std::max(std::strtol(&limit[reset + 2], nullptr, 10), 0L);
}

bool is_about_certificates(CURLcode code) {
  return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
}

/// One request, from its start to the end of its connection.
class Attempt {
 public:
  Attempt(CURL* curl, const std::string& url, const std::string& token, Sink& sink)
      : curl_(curl), sink_(sink) {
    // libcurl drops this header at a redirect to another scheme, host or port.
    const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
        token.empty() ? nullptr
                      : curl_slist_append(nullptr, ("Authorization: Bearer " + token).c_str()),
        curl_slist_free_all);
    const bool is_bounded = sink.end() != sink.length();
    const std::string range =
        concat(sink.size(), '-', is_bounded ? concat(sink.end().value_or(1) - 1) : "");
    std::array<char, CURL_ERROR_SIZE> detail{};
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_RANGE, sink.size() > 0 || is_bounded ? range.c_str() : nullptr);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Attempt::on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
    code_ = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, nullptr);
    if (thrown_) std::rethrow_exception(thrown_);

    status_ = status_of(curl);
    detail_ = detail[0] != '\0' ? detail.data() : curl_easy_strerror(code_);
    if (status_ == 416) give_up_resuming();
  }

  long status() const { return status_; }

  /// A file whose last byte has come is whole, however the connection ended.
  bool succeeded() const {
    return has_body() && (sink_.end() ? sink_.size() >= sink_.end() : code_ == CURLE_OK) &&
           !wrong_length_ && !bad_range_;
  }

  bool was_refused() const {
    return status_ == 401 || status_ == 404 || (status_ == 403 && !was_blocked());
  }

  bool is_worth_repeating() const {
    if (bad_range_ || was_blocked()) return true;
    if (status_ >= 400) return status_ == 408 || status_ == 429 || status_ >= 500;
    return !is_about_certificates(code_) && code_ != CURLE_UNSUPPORTED_PROTOCOL &&
           code_ != CURLE_URL_MALFORMAT && code_ != CURLE_TOO_MANY_REDIRECTS;
  }

  std::string cause() const {
    if (bad_range_) return "the server could not resume";
    if (wrong_length_) {
      return concat("the answer has ", *wrong_length_, " bytes, not the ",
                    sink_.length().value_or(0), " listed");
    }
    if (was_blocked()) return concat("HTTP 403 from ", quote(url_part(curl_, CURLUPART_HOST)));
    if (status_ >= 400 || (code_ == CURLE_OK && !has_body())) return concat("HTTP ", status_);
    return code_ == CURLE_OK ? "the answer was cut off" : quote(detail_);
  }

  const char* way_out() const {
    if (is_about_certificates(code_)) return "set SSL_CERT_FILE to the certificates to trust";
    if (was_blocked()) return "let the firewall or the proxy pass that host";
    if (status_ == 429) return "wait a while, or set HF_TOKEN for a higher limit";
    if (status_ >= 500) return "try again later";
    return "check the network, the proxy and HF_ENDPOINT, and try again";
  }

 private:
  bool has_body() const { return status_ == 200 || status_ == 206; }

  /// The hub gives its reasons. A bare 403 from where it keeps a file is a firewall's, or the link
  /// has expired, and the next try gets a new one.
  bool was_blocked() const {
    long redirects = 0;
    curl_easy_getinfo(curl_, CURLINFO_REDIRECT_COUNT, &redirects);
    return status_ == 403 && redirects > 0 && header_of(curl_, "X-Error-Message").empty();
  }

  void give_up_resuming() {
    bad_range_ = true;
    sink_.clear();
  }

  /// Returns whether to go on.
  bool receive(std::string_view bytes) {
    if (status_ == 0) {
      status_ = status_of(curl_);
      // A proxy's own page, say, must not cost the bytes that are held.
      const std::optional<std::uint64_t> stated = stated_length(curl_);
      if (has_body() && stated && sink_.length() && stated != sink_.length()) {
        wrong_length_ = stated;
        return false;
      }
      if (status_ == 200) sink_.clear();  // The whole body, whatever range was asked for.
      if (status_ == 206 &&
          !header_of(curl_, "Content-Range").starts_with(concat("bytes ", sink_.size(), '-'))) {
        give_up_resuming();
      }
    }
    if (bad_range_ || !has_body()) return false;
    // A server may send more than the range that was asked for.
    const bool is_bounded = sink_.end() != sink_.length();
    const std::size_t wanted = is_bounded ? sink_.end().value_or(0) - sink_.size() : bytes.size();
    sink_.append(bytes.substr(0, wanted));
    return wanted >= bytes.size();
  }

  // An exception must not pass through libcurl.
  static std::size_t on_bytes(char* bytes, std::size_t, std::size_t count, void* context) noexcept {
    auto& self = *static_cast<Attempt*>(context);
    try {
      return self.receive({bytes, count}) ? count : 0;
    } catch (...) {
      self.thrown_ = std::current_exception();
      return 0;
    }
  }

  CURL* curl_;
  Sink& sink_;
  CURLcode code_ = CURLE_OK;
  long status_ = 0;
  bool bad_range_ = false;
  std::optional<std::uint64_t> wrong_length_;
  std::string detail_;
  std::exception_ptr thrown_;
};

/// An answer of the API. It may differ from one request to the next, so it never resumes.
class TextSink final : public Sink {
 public:
  std::string text;

  std::uint64_t size() const override { return 0; }
  std::optional<std::uint64_t> length() const override { return std::nullopt; }
  void clear() override { text.clear(); }
  void append(std::string_view bytes) override {
    text += bytes;
    if (text.size() > (64 << 20)) {
      fail(ErrorKind::network, "the hub's answer has no end; check HF_ENDPOINT and the proxy");
    }
  }
};

}  // namespace

void RangeSink::append(std::string_view more) {
  const std::uint64_t unwanted = first_ - std::min(first_, position_);
  position_ += more.size();
  bytes += more.substr(std::min<std::uint64_t>(unwanted, more.size()));
  if (position_ > length_) {
    fail(ErrorKind::network, "the hub sent more than the ", length_,
         " bytes that it listed for a file; check HF_ENDPOINT and the proxy");
  }
}

void RangeSink::clear() {
  bytes.clear();
  position_ = 0;
}

HttpClient::HttpClient(Settings settings, Observer observer, Retry retry)
    : settings_(std::move(settings)),
      observer_(std::move(observer)),
      retry_(retry),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) fail(ErrorKind::resources, "libcurl could not start");
  const char* protocols = settings_.endpoint.starts_with("https://") ? "https" : "http,https";
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, protocols);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "weir");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings_.stall_seconds);
  if (!settings_.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, settings_.ca_file.c_str());
  }
  if (!settings_.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, settings_.ca_folder.c_str());
  }
}

Page HttpClient::get(const std::string& url, std::string_view what) {
  TextSink sink;
  get(url, what, sink);
  const std::string link = parse_next_link(header_of(curl_.get(), "Link"));
  return {std::move(sink.text), link.empty() ? "" : url_part(curl_.get(), CURLUPART_URL, link)};
}

void HttpClient::get(const std::string& url, std::string_view what, Sink& sink) {
  const std::string token = url.starts_with(settings_.endpoint + '/') ? settings_.token : "";
  std::uint64_t furthest = sink.size();
  for (int failures = 1;; ++failures) {
    const Attempt attempt(curl_.get(), url, token, sink);
    has_reached_hub_ |= attempt.status() != 0;
    if (attempt.succeeded()) return;
    if (attempt.status() == 401 && !token.empty()) return get_without_token(url, what, sink);
    if (attempt.was_refused()) fail_refused(attempt.status(), what);
    if (sink.size() > furthest) {  // A bad line gets there in the end, so long as it advances.
      furthest = sink.size();
      failures = 1;
    }

    // With no network at all, waiting is of no use.
    const int limit = retry_ == Retry::never ? 1 : has_reached_hub_ ? max_failures_in_a_row : 2;
    const std::optional<long> asked = requested_wait(curl_.get());
    if (failures >= limit || !attempt.is_worth_repeating() || asked > longest_wait_seconds) {
      fail(ErrorKind::network, "cannot get ", what, " from the hub (", attempt.cause(),
           asked > 0 ? concat(", and it asks for a wait of ", asked.value_or(0), " s") : "", "); ",
           attempt.way_out());
    }
    const long seconds = asked.value_or((1 << (failures - 1)) / 2);  // 0, 1, 2, 4, 8.
    if (seconds > 0) {
      notify(observer_, "cannot get ", what, " (", attempt.cause(), "); retrying in ", seconds,
             " s");
    }
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
  }
}

// A login expires, and the hub then answers 401 even for a public model.
void HttpClient::get_without_token(const std::string& url, std::string_view what, Sink& sink) {
  const std::string cause = refusal(401);
  const std::string token = std::exchange(settings_.token, {});
  try {
    get(url, what, sink);
  } catch (const Error& error) {
    settings_.token = token;
    if (error.kind() != ErrorKind::hub_refused) throw;
    fail(ErrorKind::hub_refused, "the hub refused ", what, " with your token (", cause,
         ") and without; check the name, and renew the token with `hf auth login`");
  }
  notify(observer_, "the hub refused your token (", cause,
         "), so it is left out; `hf auth login` renews it");
}

std::string HttpClient::last_url() const { return url_part(curl_.get(), CURLUPART_URL); }

HttpClient HttpClient::another(Observer observer) const {
  HttpClient other(settings_, std::move(observer), retry_);
  other.has_reached_hub_ = has_reached_hub_;
  return other;
}

std::string HttpClient::refusal(long status) const {
  const std::string reason = header_of(curl_.get(), "X-Error-Message");
  return concat("HTTP ", status, reason.empty() ? "" : ": " + quote(reason));
}

void HttpClient::fail_refused(long status, std::string_view what) const {
  fail(ErrorKind::hub_refused, "the hub refused ", what, " (", refusal(status),
       "); check the name, and ",
       settings_.token.empty() ? "set HF_TOKEN if the model is private or gated"
                               : "that your token is valid and may read this model");
}

std::string HttpClient::escape(std::string_view path) {
  const std::size_t slash = path.find('/');
  const std::string name(path.substr(0, slash));
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, name.c_str(), 0), curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get() + (slash == path.npos ? "" : '/' + escape(path.substr(slash + 1)));
}

}  // namespace weir::hub
