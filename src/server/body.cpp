#include "server/body.h"

#include <algorithm>

#include "json/parse.h"

namespace weir::server {

std::shared_ptr<Body> Body::parse(std::string_view text) try {
  Json root = json::parse(text);
  if (!root.is_object()) throw ApiError(400, "invalid_json", "the body must be a JSON object");
  return std::make_shared<Body>(std::move(root));
} catch (const json::ParseError& error) {
  const bool too_large = error.cause == json::ParseError::Cause::values;
  throw ApiError(too_large ? 413 : 400, too_large ? "request_too_large" : "invalid_json",
                 concat("the body ", error.what()));
}

std::vector<std::string> Body::ignored() const {
  std::vector<std::string> paths = passed_over_;
  for (const std::string& key : root().keys()) {
    if (!root()[key].is_null() && std::ranges::count(read_, key) == 0) paths.push_back(key);
  }
  return paths;
}

std::exception_ptr Body::error(const Cursor& at, const json::Fault& fault) const {
  const std::string_view name = fault.code;
  const char* code = name == "missing"         ? "missing_required_parameter"
                     : name == "unsupported"   ? "unsupported_parameter"
                     : name.ends_with("_type") ? "invalid_type"
                                               : "invalid_value";
  const std::string path = format_field(at.path());
  return std::make_exception_ptr(ApiError(400, code, concat(path, ' ', fault.problem), path));
}

void pass_over(const Cursor& field) {
  if (!field) return;
  dynamic_cast<Body&>(field.document()).passed_over_.push_back(format_field(field.path()));
}

Cursor stands_for(const char* name, Cursor field) {
  dynamic_cast<Body&>(field.document()).field_names_[name] = format_field(field.path());
  return field;
}

void unsupported(const Cursor& field, std::string_view reason) {
  field.fail({"unsupported", concat("is not supported: ", reason)});
}

}  // namespace weir::server
