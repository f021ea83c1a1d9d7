// A request's JSON, with a record of how it was read, so that no field is dropped unseen.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "json/cursor.h"
#include "server/api_error.h"

namespace weir::server {

/// A fault in one of its fields is thrown as an ApiError.
///
/// A field that is asked for counts as applied, with all that it holds. But once any member of an
/// object is asked for, each of its others counts as ignored until that is too.
class Body final : public json::Document {
 public:
  using Document::Document;

  /// Throws an ApiError unless the text is a JSON object within the limits.
  static std::shared_ptr<Body> parse(std::string_view text);

  /// Call it last. Paths that differ only in their indices are one kind, and the first of each kind
  /// come first. Of very many, some are left out.
  std::vector<std::string> take_ignored();

  const FieldNames& field_names() const { return field_names_; }

  std::exception_ptr error(const Cursor& at, const json::Fault& fault) const override;
  void on_read(const Json& object, const Json& member) override;

 private:
  friend void pass_over(const Cursor& field, std::string_view aspect);
  friend const Json& take_whole(const Cursor& field);
  friend Cursor stands_for(const char* name, Cursor field);

  void note(const FieldPath& path, std::string_view aspect = {});
  void note_unread(const Json& value, FieldPath& path);

  std::unordered_set<const Json*> entered_, read_, whole_;
  std::set<std::string> kinds_;
  std::vector<std::string> firsts_, others_;
  FieldNames field_names_;
};

/// If the field is there, the client is told that it had no effect, or that one aspect of it had
/// none.
void pass_over(const Cursor& field, std::string_view aspect = {});

/// The field's value, all of which counts as applied.
const Json& take_whole(const Cursor& field);

/// The first of two names for one setting that is there. If they disagree, the second is passed
/// over.
Cursor either(const Cursor& first, const Cursor& second);

/// Returns `field`, and notes that the library calls it `name`. An error of the library's about
/// that setting, or about any part of it, then names `field`.
Cursor stands_for(const char* name, Cursor field);

/// Throws an error of the form "PATH is not supported: reason".
[[noreturn]] void unsupported(const Cursor& field, std::string_view reason);

}  // namespace weir::server
