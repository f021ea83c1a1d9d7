#include "server/api_error.h"

#include <new>

#include "weir/error.h"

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

/// The library's message starts with the setting at fault, if one is.
ApiError invalid_setting(std::string message, const FieldNames& names) {
  for (const auto& [ours, theirs] : names) {
    if (message.starts_with(ours)) message.replace(0, ours.size(), theirs);
  }
  if (message.starts_with("strict tool")) return {400, "invalid_value", message, "tools"};
  const std::string word = message.substr(0, message.find_first_of(" :"));
  const bool is_setting = word.find_first_of("_[.") != word.npos || word == "temperature" ||
                          word == "messages" || word == "input" || word == "tools";
  return {400, "invalid_value", message, is_setting ? word : ""};
}

}  // namespace

ApiError ApiError::from(const std::exception_ptr& failure, const FieldNames& names) {
  try {
    std::rethrow_exception(failure);
  } catch (const ApiError& error) {
    return error;
  } catch (const Error& error) {
    switch (error.kind()) {
      case ErrorKind::invalid_argument: return invalid_setting(error.what(), names);
      case ErrorKind::context_overflow: return {400, "context_length_exceeded", error.what()};
      // The model has loaded, so this is its template failing on one conversation.
      case ErrorKind::bad_model: return {400, "unsupported_by_model", error.what()};
      case ErrorKind::resources: return {503, "out_of_resources", error.what()};
      default: return {500, "server_error", error.what()};
    }
  } catch (const std::bad_alloc&) {
    return {503, "out_of_resources", "the server is out of memory; try again"};
  } catch (const std::exception& error) {
    return {500, "server_error", error.what()};
  }
}

Json ApiError::body(Dialect dialect) const {
  if (dialect == Dialect::typesafe) return Json::object({{"detail", what()}});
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
