// An input is a Content-Type, a zero byte and a body, which is read as /v1/systemone reads it.
#include "server/multipart.h"

#include "fuzz/fuzz.h"
#include "server/api_error.h"
#include "weir/decide.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string_view body(data, size);
  const std::string_view type = weir::fuzz::take(body);
  try {
    std::map<std::string, std::string_view> parts = {{"request", body}};
    if (weir::server::is_multipart(type)) parts = weir::server::split_multipart(type, body);
    for (const auto& [name, bytes] : parts) {
      if (bytes.begin() < body.begin() || bytes.end() > body.end()) std::abort();
    }
    const auto json = parts.extract("request");
    if (!json) return 0;
    weir::read_decision_request(json.mapped(), parts);
    weir::fuzz::accept();
  } catch (const weir::server::ApiError&) {
    return 0;  // A refusal is the right answer to most inputs.
  } catch (const weir::Error& error) {
    if (!error.code()) throw;
    return 0;
  }
  return 0;
}
