#pragma once

#include <map>
#include <string>
#include <vector>

#include "grammar/schema.h"

namespace weir::grammar {

/// Every kind of value that a schema reaches, each with its children resolved to other kinds.
/// Kind 0 is the schema's own.
class Values {
 public:
  using Id = std::size_t;

  struct Array {
    /// By position, and the last is for all later ones too. None is needed as a match.
    std::vector<Id> items;
    std::vector<Id> matches;  ///< Likewise those that `contains` counts. Empty without it.
    Extent length;
    Extent count;  ///< Of matches.
    bool unique;
  };

  struct Object {
    struct Named {
      std::string name;
      Id value;
      bool required;
    };
    struct Others {
      Dfa names;
      Id value;
    };
    std::vector<Named> named;
    /// No two share a name, and none has a named one. An object that lists its properties and is
    /// silent about others gets none: a model would only invent them.
    std::vector<Others> others;
    Extent size;  ///< Its `min` is 0 or 1.
  };

  struct Value {
    Demands demands;
    bool canonical;      ///< It is in a set, so equal values must have equal texts.
    const Shape* shape;  ///< For null, the booleans, numbers and strings.
    std::vector<Array> arrays;
    std::vector<Object> objects;
  };

  Values(Schema& schema, Budget& budget);

  const std::vector<Value>& all() const { return values_; }

 private:
  Id find(const Demands& demands, bool canonical);
  Array resolve(const ArrayShape& shape, const Value& owner);
  Object resolve(const ObjectShape& shape, const Value& owner);
  std::vector<Object::Others> other_names(const ObjectShape& shape, bool canonical);

  Schema& schema_;
  Budget& budget_;
  std::map<std::pair<Demands, bool>, Id> ids_;
  std::vector<Value> values_;
};

}  // namespace weir::grammar
