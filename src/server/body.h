// A request's JSON, with a record of how it was read, so that no field is dropped unseen.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "json/cursor.h"
#include "server/api_error.h"

namespace weir::server {

/// A fault in one of its fields is thrown as an ApiError.
class Body final : public json::Document {
 public:
  using Document::Document;

  /// Throws an ApiError unless the text is a JSON object within the limits.
  static std::shared_ptr<Body> parse(std::string_view text);

  /// The paths that were passed over, then the top-level fields that nobody asked for.
  std::vector<std::string> ignored() const;

  const FieldNames& field_names() const { return field_names_; }

  std::exception_ptr error(const Cursor& at, const json::Fault& fault) const override;
  void on_read(std::string_view key) override { read_.emplace_back(key); }

 private:
  friend void pass_over(const Cursor& field);
  friend Cursor stands_for(const char* name, Cursor field);

  std::vector<std::string> read_;
  std::vector<std::string> passed_over_;
  FieldNames field_names_;
};

/// If the field is there, the client is told that it had no effect.
void pass_over(const Cursor& field);

/// Returns `field`, and notes that the library calls it `name`. An error of the library's about
/// that setting, or about any part of it, then names `field`.
Cursor stands_for(const char* name, Cursor field);

/// Throws an error of the form "PATH is not supported: reason".
[[noreturn]] void unsupported(const Cursor& field, std::string_view reason);

}  // namespace weir::server
