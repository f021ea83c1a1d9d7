#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/limits.h"
#include "grammar/numbers.h"
#include "json/json.h"

namespace weir::grammar {

// A keyword's value, as the type that it must have. Each refuses any other.

std::string_view as_string(const Json& value);
const std::vector<Json>& as_array(const Json& value);
Number as_number(const Json& value);
std::uint32_t as_count(const Json& value);

/// A schema's JSON, with a number for each value in it that has been asked for.
class Document {
 public:
  using Id = std::uint32_t;
  static constexpr Id always = 0;  ///< A `true` that is nowhere in the text.
  static constexpr Id root = 1;

  struct Node {
    Json json;
    Id parent = always;
    std::string key;
    bool literal = false;  ///< It is a value of `const` or `enum`, or inside one: not a schema.
  };

  /// Throws if the text is not JSON, or is past the limits.
  Document(std::string_view text, Budget& budget);

  const Node& operator[](Id id) const { return nodes_[id]; }

  /// Nothing if the node is not an object, or lacks the key.
  std::optional<Id> find(Id object, std::string_view key, bool literal = false);

  std::vector<Id> elements(Id array, bool literal = false);
  std::vector<Id> members(Id object, bool literal = false);

  /// What a `$ref` in the subschema `from` points at, within the document.
  Id resolve(Id from, std::string_view reference);

  /// Likewise a `$dynamicRef`, unless the path that led to it could change that.
  Id resolve_dynamic(Id from, std::string_view reference);

  std::string path(Id id) const;  ///< Such as "#/properties/name".

 private:
  Id child(Id parent, const Json& json, std::string_view key, bool literal);
  void index(Id schema, std::string base);

  Budget& budget_;
  std::deque<Node> nodes_;
  std::map<std::pair<const Json*, bool>, Id> ids_;

  // These are filled when the first reference is followed.
  std::map<Id, std::string> bases_;      ///< Of the root, and of each subschema with an `$id`.
  std::map<std::string, Id> addresses_;  ///< Of those, and of each anchor.
  std::map<std::string, int> dynamic_anchors_;  ///< How many have each name.
};

}  // namespace weir::grammar
