// The System One contract: typed decisions.

#include "server/decoding.h"
#include "server/multipart.h"
#include "server/protocols/protocol.h"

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

Task translate_decision(const HttpHead& head, std::string body, const Context& context) {
  DecisionRequest request = read_body(head, std::move(body));
  request.temperature = context.options.decision_temperature;
  if (context.options.image_pixels > 0) request.max_image_pixels = context.options.image_pixels;
  return {.decision = std::move(request)};
}

}  // namespace weir::server
