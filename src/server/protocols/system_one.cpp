// The System One contract: typed decisions.

#include "server/decoding.h"
#include "server/multipart.h"
#include "server/protocols/protocol.h"
#include "weir/decide.h"

namespace weir::server {
namespace {

DecisionRequest read_body(const HttpHead& head, std::string body) {
  const std::string_view type = head.header("content-type");
  if (!is_multipart(type)) return read_decision_request(decode_json(std::move(body)));
  auto parts = split_multipart(type, body);
  const auto json = parts.extract("request");
  if (!json) {
    throw Error(ErrorKind::invalid_argument,
                "the request is multipart, but has no part named 'request'", {}, "missing");
  }
  return read_decision_request(decode_json(std::string(json.mapped())), parts);
}

}  // namespace

Task translate_decision(const HttpHead& head, std::string body, const ServerOptions& options) {
  DecisionRequest request = read_body(head, std::move(body));
  request.temperature = options.decision_temperature;
  if (options.image_pixels > 0) request.max_image_pixels = options.image_pixels;
  Task task{.request = {.cache_salt = std::move(request.cache_salt)},
            .model = request.model,
            .ignored = request.ignored};
  std::string note = concat("questions=", request.questions.size());
  task.errand = make_errand<Decision>(std::move(note), std::move(request), &weir::submit,
                                      [](const Decision& decision) { return to_json(decision); });
  return task;
}

}  // namespace weir::server
