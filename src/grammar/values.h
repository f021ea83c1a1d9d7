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
    std::vector<Id> prefix;
    Id rest;
    Extent length;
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
    const Shape* shape;  ///< For null, the booleans, numbers and strings.
    std::vector<Array> arrays;
    std::vector<Object> objects;
  };

  Values(Schema& schema, bool lenient, Budget& budget);

  const std::vector<Value>& all() const { return values_; }

 private:
  Id find(const Demands& demands);
  Array resolve(const ArrayShape& shape);
  Object resolve(const ObjectShape& shape);
  std::vector<Object::Others> other_names(const ObjectShape& shape);

  bool lenient_;
  Budget& budget_;
  std::map<Demands, Id> ids_;
  std::vector<Value> values_;
};

}  // namespace weir::grammar
