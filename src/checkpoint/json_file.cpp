#include "checkpoint/json_file.h"

#include "checkpoint/damage.h"
#include "json/parse.h"
#include "os/file.h"

namespace weir::checkpoint {
namespace {

/// The values are three times those of the largest model's index of shards.
constexpr json::Limits json_limits{.max_depth = 64, .max_values = 1'500'000};

struct JsonFile final : json::Document {
  JsonFile(Json value, std::filesystem::path file)
      : Document(std::move(value)), path(std::move(file)) {}

  std::exception_ptr error(const Cursor& at, const json::Fault& fault) const override try {
    const std::string field = quote(format_field(at.path()));
    if (!at) damaged(name_of(path), " lacks ", field);
    if (fault.expected.empty()) damaged(field, " in ", name_of(path), ' ', fault.problem);
    const std::string found = at.is_array()    ? "an array"
                              : at.is_object() ? "an object"
                                               : quote(at.value().dump());
    damaged(field, " in ", name_of(path), " should be ", fault.expected, ", not ", found);
  } catch (const Error&) {
    return std::current_exception();
  }

  std::filesystem::path path;
};

Cursor parse_file(std::string_view text, const std::filesystem::path& path, Json::Kind kind) try {
  refuse_placeholder(path, text);
  Json root = json::parse(text, json_limits);
  if (root.kind() != kind) {
    damaged(name_of(path), " does not hold a JSON ",
            kind == Json::Kind::array ? "array" : "object");
  }
  return Cursor(std::make_shared<JsonFile>(std::move(root), path));
} catch (const json::ParseError& error) {
  using Cause = json::ParseError::Cause;
  if (error.cause == Cause::depth) damaged("the JSON of ", name_of(path), " is nested too deeply");
  if (error.cause != Cause::syntax) damaged(name_of(path), ' ', error.what());
  // People edit these files, so a fault in the syntax may be no fault of the download.
  fail(ErrorKind::bad_model, name_of(path), ' ', error.what(),
       "; mend it, or download the model again");
}

}  // namespace

Cursor parse_json(std::string_view text, const std::filesystem::path& path) {
  return parse_file(text, path, Json::Kind::object);
}

Cursor read_json_array(const std::filesystem::path& path) {
  return parse_file(read_text_file(path), path, Json::Kind::array);
}

Cursor read_json(const std::filesystem::path& path) {
  return parse_json(read_text_file(path), path);
}

Cursor read_optional_json(const std::filesystem::path& path) {
  return is_there(path) ? read_json(path) : parse_json("{}", path);
}

}  // namespace weir::checkpoint
