#include "server/api_error.h"

#include <new>

#include "base/error.h"

namespace weir::server {
namespace {

const char* anthropic_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 408: return "timeout_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    case 503: return "overloaded_error";
    default: return status < 500 ? "invalid_request_error" : "api_error";
  }
}

const char* openai_type(int status) {
  if (status == 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

/// The library's error about a field, under the name that the client gave that field.
ApiError invalid_field(const Error& error, const FieldNames& names) {
  const std::string ours = format_field(error.field());
  const auto renamed = names.find(format_field({error.field().front()}));
  const std::string theirs = renamed == names.end() ? ours : renamed->second;
  std::string message = error.what();
  if (message.starts_with(ours)) message.replace(0, ours.size(), theirs);
  return {400, "invalid_value", message, theirs};
}

ApiError library_error(const Error& error, const FieldNames& names) {
  if (error.code() && std::string_view(error.code()) == "json_invalid") {
    return {400, "invalid_json", error.what()};
  }
  if (!error.field().empty()) return invalid_field(error, names);
  switch (error.kind()) {
    case ErrorKind::invalid_argument: return {400, "invalid_value", error.what()};
    case ErrorKind::context_overflow: return {400, "context_length_exceeded", error.what()};
    // The model has loaded, so it is not made for this, or its template fails on one conversation.
    case ErrorKind::bad_model: return {400, "unsupported_by_model", error.what()};
    case ErrorKind::resources: return {503, "out_of_resources", error.what()};
    default: return {500, "server_error", error.what()};
  }
}

}  // namespace

ApiError ApiError::from(const std::exception_ptr& failure, Dialect dialect,
                        const FieldNames& names) {
  try {
    std::rethrow_exception(failure);
  } catch (const ApiError& error) {
    return error;
  } catch (const Error& error) {
    ApiError refusal = library_error(error, names);
    if (dialect != Dialect::typesafe || refusal.status_ != 400) return refusal;
    if (error.code()) {
      refusal = {400, error.code(), error.what()};
      refusal.location_ = error.field();
    }
    refusal.status_ = 422;
    return refusal;
  } catch (const std::bad_alloc&) {
    return {503, "out_of_resources", "the server is out of memory; try again"};
  } catch (const std::exception& error) {
    return {500, "server_error", error.what()};
  }
}

Json ApiError::body(Dialect dialect) const {
  if (location_) {  // As FastAPI reports a fault in a body.
    Json path = Json::array({"body"});
    for (const auto& step : *location_)
      std::visit([&](const auto& name) { path.push(name); }, step);
    const Json fault = Json::object({{"loc", path}, {"msg", what()}, {"type", code_}});
    return Json::object({{"detail", Json::array({fault})}});
  }
  if (dialect == Dialect::typesafe) return Json::object({{"detail", what()}});
  if (dialect == Dialect::ollama) return Json::object({{"error", what()}});
  if (dialect == Dialect::anthropic) {
    const Json error = Json::object({{"type", anthropic_type(status_)}, {"message", what()}});
    return Json::object({{"type", "error"}, {"error", error}});
  }
  return Json::object({{"error", Json::object({{"message", what()},
                                               {"type", openai_type(status_)},
                                               {"param", param_.empty() ? Json() : Json(param_)},
                                               {"code", code_}})}});
}

}  // namespace weir::server
