#include "server/body.h"

#include <algorithm>

#include "json/parse.h"

namespace weir::server {
namespace {

constexpr std::size_t most_kept = 32;

/// Labels and hints for another server's cache, which cannot change the answer wherever they are.
constexpr std::string_view inert_keys[] = {"cache_control", "prompt_cache_breakpoint", "id",
                                           "index", "type"};

Body& body_of(const Cursor& field) { return dynamic_cast<Body&>(field.document()); }

}  // namespace

std::shared_ptr<Body> Body::parse(std::string_view text) try {
  std::vector<FieldPath> repeated;
  Json root = json::parse(text, {}, &repeated);
  if (!root.is_object()) throw ApiError(400, "invalid_json", "the body must be a JSON object");
  auto body = std::make_shared<Body>(std::move(root));
  for (const FieldPath& path : repeated) body->note(path, "repeated");
  return body;
} catch (const json::ParseError& error) {
  const bool too_large = error.cause == json::ParseError::Cause::values;
  throw ApiError(too_large ? 413 : 400, too_large ? "request_too_large" : "invalid_json",
                 concat("the body ", error.what()));
}

void Body::on_read(const Json& object, const Json& member) {
  entered_.insert(&object);
  read_.insert(&member);
}

void Body::note(const FieldPath& path, std::string_view aspect) {
  if (firsts_.size() == most_kept) return;
  std::string name = concat(format_field(path), aspect.empty() ? "" : ":", aspect);
  std::string kind = name;
  std::erase_if(kind, [](char letter) { return letter >= '0' && letter <= '9'; });
  auto& list = kinds_.insert(std::move(kind)).second ? firsts_ : others_;
  if (list.size() < most_kept && std::ranges::count(firsts_, name) == 0)
    list.push_back(std::move(name));
}

void Body::note_unread(const Json& value, FieldPath& path) {
  if (whole_.contains(&value) || (value.is_object() && !entered_.contains(&value))) return;
  const bool is_nested = !path.empty();
  for (int i = 0; i < std::ssize(value.items()); ++i) {
    const Json& item = value.items()[i];
    value.is_array() ? path.emplace_back(i) : path.emplace_back(value.keys()[i]);
    const bool is_empty = item.text().empty() && item.items().empty();
    if (value.is_array() || read_.contains(&item)) {
      note_unread(item, path);
    } else if (is_nested ? !is_empty && std::ranges::count(inert_keys, value.keys()[i]) == 0
                         : !item.is_null()) {
      note(path);
    }
    path.pop_back();
  }
}

std::vector<std::string> Body::take_ignored() {
  FieldPath path;
  note_unread(root(), path);
  std::ranges::move(others_, std::back_inserter(firsts_));
  return std::move(firsts_);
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

void pass_over(const Cursor& field, std::string_view aspect) {
  if (!field) return;
  if (aspect.empty()) take_whole(field);
  body_of(field).note(field.path(), aspect);
}

const Json& take_whole(const Cursor& field) {
  body_of(field).whole_.insert(&field.value());
  return field.value();
}

Cursor either(const Cursor& first, const Cursor& second) {
  if (first && second && first.value().dump() != second.value().dump()) pass_over(second);
  return first.or_else(second);
}

Cursor stands_for(const char* name, Cursor field) {
  body_of(field).field_names_[name] = format_field(field.path());
  return field;
}

void unsupported(const Cursor& field, std::string_view reason) {
  field.fail({"unsupported", concat("is not supported: ", reason)});
}

}  // namespace weir::server
