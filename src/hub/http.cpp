#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <optional>
#include <thread>

#include "base/error.h"

namespace weir::hub {
namespace {

constexpr int most_failures_in_a_row = 6;
constexpr long longest_wait_seconds = 300;  // The window of the hub's rate limit.

long status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

/// A header of the last response, or empty.
std::string header_of(CURL* curl, const char* name) {
  curl_header* header = nullptr;
  return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                 : "";
}

/// The target of `<URL>; rel="next"` in a Link header.
std::string next_link(std::string_view links) {
  const std::size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  if (relation == links.npos) return {};
  const std::size_t close = links.rfind('>', relation);
  const std::size_t open = links.rfind('<', close);
  if (close == links.npos || open == links.npos) return {};
  return std::string(links.substr(open + 1, close - open - 1));
}

/// The seconds that the last response asks for, by Retry-After or `RateLimit: "api";r=0;t=55`.
std::optional<long> requested_wait(CURL* curl) {
  if (!header_of(curl, "Retry-After").empty()) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
    return std::max<long>(seconds, 0);
  }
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
    const std::string range = concat(sink.size(), '-');
    std::array<char, CURL_ERROR_SIZE> detail{};
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_RANGE, sink.size() > 0 ? range.c_str() : nullptr);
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

  bool succeeded() const { return code_ == CURLE_OK && has_body() && !sink_.wants_more(); }

  bool is_worth_repeating() const {
    if (bad_range_) return true;
    if (status_ >= 400) return status_ == 408 || status_ == 429 || status_ >= 500;
    return !is_about_certificates(code_) && code_ != CURLE_UNSUPPORTED_PROTOCOL &&
           code_ != CURLE_URL_MALFORMAT && code_ != CURLE_TOO_MANY_REDIRECTS;
  }

  std::string cause() const {
    if (bad_range_) return "the server could not resume";
    if (status_ >= 400 || (code_ == CURLE_OK && !has_body())) return concat("HTTP ", status_);
    return code_ == CURLE_OK ? "the answer was cut off" : quote(detail_);
  }

  const char* way_out() const {
    if (is_about_certificates(code_)) return "set SSL_CERT_FILE to the certificates to trust";
    if (status_ == 429) return "wait a while, or set HF_TOKEN for a higher limit";
    if (status_ >= 500) return "try again later";
    return "check the network, the proxy and HF_ENDPOINT, and try again";
  }

 private:
  bool has_body() const { return status_ == 200 || status_ == 206; }

  void give_up_resuming() {
    bad_range_ = true;
    sink_.clear();
  }

  /// Returns whether to go on.
  bool receive(std::string_view bytes) {
    if (status_ == 0) {
      status_ = status_of(curl_);
      if (status_ == 200) sink_.clear();  // The whole body, whatever range was asked for.
      if (status_ == 206 &&
          !header_of(curl_, "Content-Range").starts_with(concat("bytes ", sink_.size(), '-'))) {
        give_up_resuming();
      }
    }
    if (bad_range_ || !has_body()) return false;
    sink_.append(bytes);
    return true;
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
  std::string detail_;
  std::exception_ptr thrown_;
};

/// An answer of the API. It may differ from one request to the next, so it never resumes.
class TextSink final : public Sink {
 public:
  std::string text;

  std::uint64_t size() const override { return 0; }
  bool wants_more() const override { return false; }
  void clear() override { text.clear(); }
  void append(std::string_view bytes) override {
    text += bytes;
    if (text.size() > (64 << 20)) {
      fail(ErrorKind::network, "the hub's answer has no end; check HF_ENDPOINT and the proxy");
    }
  }
};

}  // namespace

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
  return {std::move(sink.text), next_link(header_of(curl_.get(), "Link"))};
}

void HttpClient::get(const std::string& url, std::string_view what, Sink& sink) {
  const std::string token = url.starts_with(settings_.endpoint + '/') ? settings_.token : "";
  std::uint64_t furthest = sink.size();
  for (int failures = 1;; ++failures) {
    const Attempt attempt(curl_.get(), url, token, sink);
    has_reached_hub_ |= attempt.status() != 0;
    if (attempt.succeeded()) return;
    if (attempt.status() == 401 || attempt.status() == 403 || attempt.status() == 404) {
      fail_refused(attempt.status(), what);
    }
    if (sink.size() > furthest) {  // A bad line gets there in the end, so long as it advances.
      furthest = sink.size();
      failures = 1;
    }

    // With no network at all, waiting is of no use.
    const int limit = retry_ == Retry::never ? 1 : has_reached_hub_ ? most_failures_in_a_row : 2;
    const std::optional<long> asked = requested_wait(curl_.get());
    if (failures >= limit || !attempt.is_worth_repeating() || asked > longest_wait_seconds) {
      fail(ErrorKind::network, "cannot get ", what, " from the hub (", attempt.cause(), "); ",
           attempt.way_out());
    }
    const long seconds = asked.value_or((1 << (failures - 1)) / 2);  // 0, 1, 2, 4, 8.
    if (seconds > 0 && observer_.notice) {
      observer_.notice(
          concat("cannot get ", what, " (", attempt.cause(), "); retrying in ", seconds, " s"));
    }
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
  }
}

void HttpClient::fail_refused(long status, std::string_view what) const {
  const std::string reason = header_of(curl_.get(), "X-Error-Message");
  fail(ErrorKind::hub_refused, "the hub refused ", what, " (HTTP ", status,
       reason.empty() ? "" : ": " + quote(reason), "); check the name, and ",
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
