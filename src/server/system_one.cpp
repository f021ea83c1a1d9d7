#include "server/system_one.h"

#include <cmath>

#include "base/format.h"
#include "server/decoding.h"
#include "server/multipart.h"

namespace weir::server {
namespace {

constexpr int unprocessable = 422;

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

/// As FastAPI reports a fault in a body.
Json describe(const Error& error) {
  Json location = Json::array({"body"});
  for (const auto& step : error.field()) {
    std::visit([&](const auto& value) { location.push(value); }, step);
  }
  const Json fault =
      Json::object({{"loc", location}, {"msg", error.what()}, {"type", error.code()}});
  return Json::object({{"detail", Json::array({fault})}});
}

void refuse(Exchange& exchange, const std::exception_ptr& failure) try {
  std::rethrow_exception(failure);
} catch (const Error& error) {
  if (error.code()) {
    exchange.note(concat("error=", error.code()));
    return exchange.respond({unprocessable, describe(error).dump()});
  }
  const ApiError general = ApiError::from(failure);
  exchange.refuse(general.status() == 400 ? ApiError(unprocessable, general.code(), error.what())
                                          : general);
} catch (const std::exception&) {
  exchange.refuse(ApiError::from(failure));
}

void answer(Service& service, Exchange& exchange, const Decision& decision) {
  const std::chrono::duration<double> took = Exchange::Clock::now() - exchange.arrival();
  const Timings& timings = decision.timings;
  service.metrics.reply(
      {.finish_reason = decision.cancelled ? FinishReason::cancelled : FinishReason::stop,
       .timings = timings},
      took.count());
  if (decision.cancelled) {
    return exchange.refuse(ApiError(503, "stopping", "the server is stopping; try again"));
  }
  exchange.note(concat("questions=", decision.answers.size(),
                       " prompt=", timings.cache_n + timings.prompt_n, " cached=", timings.cache_n,
                       " prompt_ms=", std::lround(timings.prompt_ms)));
  exchange.respond({.body = to_json(decision)});
}

}  // namespace

std::optional<PendingDecision> start_decision(Service& service,
                                              const std::shared_ptr<Exchange>& exchange,
                                              std::string body) {
  const auto on_failure = [&service, exchange](const std::exception_ptr& failure) {
    service.transport.post([exchange, failure] { refuse(*exchange, failure); });
  };
  try {
    DecisionRequest request = read_body(exchange->head(), std::move(body));
    request.temperature = service.options.decision_temperature;
    if (const int pixels = service.options.image_pixels; pixels > 0)
      request.max_image_pixels = pixels;
    service.transport.post(
        [exchange, ignored = std::move(request.ignored)] { exchange->report_ignored(ignored); });
    const auto on_decision = [&service, exchange](const Decision& decision) {
      service.transport.post(
          [&service, exchange, decision] { answer(service, *exchange, decision); });
    };
    return submit(*service.engine, request, {on_decision, on_failure});
  } catch (const std::exception&) {
    on_failure(std::current_exception());
    return std::nullopt;
  }
}

}  // namespace weir::server
