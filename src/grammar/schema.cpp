#include "grammar/schema.h"

#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "grammar/document.h"
#include "grammar/formats.h"
#include "grammar/pattern.h"

namespace weir::grammar {
namespace {

using Id = Document::Id;

constexpr std::size_t max_waived = 64;

bool is_true(const Json& json) { return json.is_boolean() && json.truthy(); }
bool is_false(const Json& json) { return json.is_boolean() && !json.truthy(); }

/// What a keyword about one type allows: these values of that type, and all values of the others.
/// Its negation allows only these.
template <class Part>
Shape narrow(std::vector<Part> Shape::*type, std::vector<Part> parts, bool negated) {
  Shape shape = negated ? Shape{} : Shape::anything();
  shape.*type = std::move(parts);
  return shape;
}

Shape with_property(std::string_view name, bool present) {
  return {.objects = {{.properties = {{std::string(name), present ? Demands{} : Demands{impossible},
                                       present}}}}};
}

Id place_of(const Demands& demands) {
  return demands.empty() || demands[0] == impossible ? Document::root : demands[0].schema;
}

/// A subschema that fails has evaluated nothing.
void forget_evaluation(Shape& shape) {
  for (ArrayShape& array : shape.arrays) array.evaluated = 0;
  for (ObjectShape& object : shape.objects) object.evaluated = {};
}

[[noreturn]] void refuse_negation() {
  refuse("it is not supported under 'not', 'if', or a 'oneOf' whose branches may overlap");
}

}  // namespace

class Schema::Reader {
 public:
  Reader(std::string_view text, bool lenient, Budget& budget)
      : document_(text, budget),
        lenient_(lenient),
        budget_(budget),
        tracks_evaluation_(document_[Document::root].json.dump().find("\"unevaluated") !=
                           std::string::npos) {}

  const Shape& shape(const Demands& demands) {
    if (demands.size() == 1) return shape(demands[0]);
    if (const auto known = joint_.find(demands); known != joint_.end()) return known->second;
    Shape all = Shape::anything();
    for (const Demand demand : demands) all = all.intersect(shape(demand), budget_);
    return joint_[demands] = std::move(all);
  }

  [[noreturn]] void reject(Id id, const Refusal& reason) const {
    fail(ErrorKind::invalid_argument, "the schema cannot be enforced at ",
         quote(document_.path(id)), ": ", reason.what());
  }

  void waive(Id id, const Refusal& reason) {
    if (!lenient_) reject(id, reason);
    if (waived.size() < max_waived) waived.insert(document_.path(id));
  }

  std::set<std::string> waived;

 private:
  /// One keyword of a subschema. Its reader returns the values that satisfy it or, if `negated`,
  /// those that fail it.
  struct Keyword {
    std::string_view name;
    const Json& value;
    Id id;
    Id schema;
    bool negated;
    const Shape& so_far;  ///< What the keywords before it allow. Values outside it do not matter.
  };

  const Json& sibling(const Keyword& keyword, std::string_view name) const {
    return document_[keyword.schema].json[name];
  }

  /// `true` and `false` are the same demand wherever they stand.
  Demands demand(Id id, bool negated = false) const {
    const Json& json = document_[id].json;
    if (!json.is_boolean()) return {{id, negated}};
    return json.truthy() == negated ? Demands{impossible} : Demands{};
  }

  const Shape& shape(Demand demand) {
    if (const auto known = shapes_.find(demand); known != shapes_.end()) return known->second;
    if (open_.contains(demand)) refuse("it refers to itself, with no array or object between");
    if (std::ssize(open_) > max_nesting) refuse("references nest over ", max_nesting, " deep");
    open_.insert(demand);
    try {
      Shape found = read(demand);
      open_.erase(demand);
      return shapes_[demand] = std::move(found);
    } catch (...) {
      open_.erase(demand);
      throw;
    }
  }

  Shape read(Demand demand) {
    const auto [id, negated] = demand;
    const Json& json = document_[id].json;
    if (document_[id].literal) return equal_to({id});
    if (json.is_boolean()) return json.truthy() == negated ? Shape{} : Shape::anything();
    if (!json.is_object()) {
      waive(id, Refusal("a schema must be an object or a boolean"));
      return Shape::anything();
    }
    Shape shape = negated ? Shape{} : Shape::anything();
    for (const auto& [name, reader] : keywords) {
      const auto at = document_.find(id, name);
      if (!at) continue;
      try {
        Shape part = (this->*reader)({name, document_[*at].json, *at, id, negated, shape});
        if (reader == &Reader::unevaluated && !negated) {
          shape = std::move(part);
        } else {
          combine(shape, part, !negated);
        }
      } catch (const Refusal& reason) {
        waive(*at, reason);
        if (negated) return Shape::anything();
      }
    }
    if (is_true(json["nullable"]))
      shape.has_null = !negated;  // OpenAPI's, which Zod's helpers write.
    if (negated) forget_evaluation(shape);
    return shape;
  }

  void combine(Shape& shape, const Shape& part, bool both) {
    if (both) {
      shape = shape.intersect(part, budget_);
    } else {
      shape.add(part, budget_);
    }
  }

  /// A copy that is paid for.
  Shape copy(Demand demand) {
    Shape same;
    same.add(shape(demand), budget_);
    return same;
  }

  // Keywords for any type.

  Shape type(const Keyword& keyword) {
    std::set<std::string_view> names;
    if (keyword.value.is_array()) {
      for (const Json& name : keyword.value.items()) names.insert(as_string(name));
    } else {
      names.insert(as_string(keyword.value));
    }
    const auto allows = [&](std::string_view name) {
      return (names.erase(name) != 0) != keyword.negated;
    };
    Shape shape;
    if (names.erase("integer") != 0 && !names.contains("number")) {
      if (keyword.negated) refuse_negation();
      shape.numbers.push_back({.integer = true});
    }
    shape.has_null = allows("null");
    shape.has_true = shape.has_false = allows("boolean");
    if (allows("number")) shape.numbers.emplace_back();
    if (allows("string")) shape.strings.emplace_back();
    if (allows("array")) shape.arrays.emplace_back();
    if (allows("object")) shape.objects.emplace_back();
    if (!names.empty()) refuse(quote(*names.begin()), " is not a type");
    return shape;
  }

  Shape constant(const Keyword& keyword) {
    const std::vector<Id> values =
        keyword.name == "enum"
            ? document_.elements(keyword.id, true)
            : std::vector{document_.find(keyword.schema, "const", true).value_or(0)};
    Shape equal = equal_to(values);
    if (!keyword.negated) return equal;
    if (!equal.arrays.empty() || !equal.objects.empty()) refuse_negation();
    Shape others = Shape::anything();
    others.has_null = !equal.has_null;
    others.has_true = !equal.has_true;
    others.has_false = !equal.has_false;
    for (const StringShape& strings : equal.strings) {
      others.strings = {{std::make_shared<Dfa>(strings.texts->complement(budget_))}};
    }
    for (const NumberShape& number : equal.numbers) {
      const Bound hole{number.min.value_or(Bound{}).value, true};
      combine(others, narrow(&Shape::numbers, {{.max = hole}, {.min = hole}}, false), true);
    }
    return others;
  }

  Shape equal_to(const std::vector<Id>& values) {
    Shape shape;
    std::vector<std::string> strings;
    for (const Id id : values) {
      const Json& json = document_[id].json;
      if (json.is_null()) {
        shape.has_null = true;
      } else if (json.is_boolean()) {
        (json.truthy() ? shape.has_true : shape.has_false) = true;
      } else if (json.is_string()) {
        strings.emplace_back(json.text());
      } else if (json.is_number()) {
        const Bound exactly{as_number(json)};
        if (std::fabs(exactly.value.nearest) >= 0x1p63 && !json.integer<std::int64_t>()) {
          refuse("a number of over 63 bits cannot be matched exactly");
        }
        shape.add({.numbers = {{.min = exactly, .max = exactly}}}, budget_);
      } else if (json.is_array()) {
        const auto size = static_cast<std::uint32_t>(json.items().size());
        ArrayShape array{.rest = {impossible}, .length = {size, size}};
        for (const Id item : document_.elements(id, true)) array.prefix.push_back({{item}});
        shape.add({.arrays = {array}}, budget_);
      } else {
        ObjectShape object{.size = {0, static_cast<std::uint32_t>(json.keys().size())}};
        for (const Id member : document_.members(id, true)) {
          object.properties.push_back({document_[member].key, {{member}}, true});
        }
        shape.add({.objects = {object}}, budget_);
      }
    }
    if (!strings.empty())
      shape.strings = {{std::make_shared<Dfa>(Dfa::of_strings(strings, budget_))}};
    return shape;
  }

  /// minLength, maxItems and the like.
  Shape extent(const Keyword& keyword) {
    const std::uint32_t count = as_count(keyword.value);
    const bool is_min = keyword.name.starts_with("min");
    Extent allowed = is_min ? Extent{.min = count} : Extent{.max = count};
    if (keyword.negated) {
      if (is_min && count == 0) return {};
      allowed = is_min ? Extent{.max = count - 1} : Extent{.min = count + 1};
    }
    if (keyword.name.ends_with("Length")) {
      return narrow(&Shape::strings, {{.length = allowed}}, keyword.negated);
    }
    if (keyword.name.ends_with("Items")) {
      return narrow(&Shape::arrays, {{.length = allowed}}, keyword.negated);
    }
    return narrow(&Shape::objects, {{.size = allowed}}, keyword.negated);
  }

  Shape unsupported(const Keyword&) {
    refuse("this keyword is not supported; remove it, and check the reply instead");
  }

  static Shape nothing_asked(const Keyword& keyword) {
    return keyword.negated ? Shape{} : Shape::anything();
  }

  // Numbers and strings.

  Shape bound(const Keyword& keyword) {
    const bool is_min = keyword.name.ends_with("inimum");
    bool exclusive = keyword.name.starts_with("exclusive");
    if (exclusive && keyword.value.is_boolean()) return nothing_asked(keyword);
    exclusive |=
        is_true(sibling(keyword, is_min ? "exclusiveMinimum" : "exclusiveMaximum"));  // Draft 4.
    NumberShape number;
    (is_min != keyword.negated ? number.min : number.max) =
        Bound{as_number(keyword.value), exclusive != keyword.negated};
    return narrow(&Shape::numbers, {number}, keyword.negated);
  }

  Shape multiple_of(const Keyword& keyword) {
    if (keyword.negated) refuse_negation();
    const NumberShape number{.multiple_of = {as_number(keyword.value)}};
    if (number.multiple_of[0].nearest <= 0) refuse("it must be above 0");
    numerals(number, budget_);  // So that a refusal comes now, with this keyword's path.
    return narrow(&Shape::numbers, {number}, false);
  }

  std::shared_ptr<const Dfa> matching(std::string_view source) {
    std::shared_ptr<const Dfa>& texts = patterns_[std::string(source)];
    const auto compile = [&](Budget& budget) {
      return std::make_shared<Dfa>(compile_pattern(source, budget));
    };
    if (!texts) texts = lenient_ ? budget_.with_half(compile) : compile(budget_);
    return texts;
  }

  Shape pattern(const Keyword& keyword) {
    if (!keyword.negated && as_string(keyword.value).starts_with("^(?=")) {
      const auto [entry, added] = bounded_patterns_.try_emplace(keyword.value.text());
      if (added) entry->second = compile_bounded_pattern(entry->first, budget_);
      if (!entry->second.empty()) return narrow(&Shape::strings, entry->second, false);
    }
    auto texts = matching(as_string(keyword.value));
    if (keyword.negated) texts = std::make_shared<Dfa>(texts->complement(budget_));
    return narrow(&Shape::strings, {{texts}}, keyword.negated);
  }

  Shape format(const Keyword& keyword) {
    const std::string_view name = as_string(keyword.value);
    if (name == "regex" || name == "uri-template") refuse(quote(name), " is not supported");
    const Dfa* texts = format_strings(name);
    if (!texts) return nothing_asked(keyword);  // The standard makes it an annotation.
    if (keyword.negated) refuse_negation();
    const auto agrees = [&](const StringShape& strings) {
      return !strings.automaton(budget_).intersect(*texts, budget_).empty();
    };
    // The standard makes a pattern an assertion, so it wins.
    if (sibling(keyword, "pattern").is_string() &&
        std::ranges::none_of(keyword.so_far.strings, agrees)) {
      return Shape::anything();
    }
    return narrow(&Shape::strings, {{.formats = {texts}}}, false);
  }

  // Arrays and objects.

  Shape items(const Keyword& keyword) {
    if (keyword.negated) refuse_negation();
    ArrayShape array;
    if (keyword.name == "prefixItems" || keyword.value.is_array()) {
      for (const Id item : document_.elements(keyword.id)) array.prefix.push_back(demand(item));
      if (tracks_evaluation_) array.evaluated = array.prefix.size();
    } else {
      const bool old_style = keyword.name == "additionalItems";
      const Json& tuple = sibling(keyword, old_style ? "items" : "prefixItems");
      if (tuple.is_array()) {
        array.prefix.resize(tuple.items().size());
      } else if (old_style) {
        return Shape::anything();
      }
      array.rest = demand(keyword.id);
      if (tracks_evaluation_) array.evaluated = unbounded;
    }
    return narrow(&Shape::arrays, {array}, false);
  }

  Shape unique_items(const Keyword& keyword) {
    if (is_false(keyword.value)) return nothing_asked(keyword);
    if (keyword.negated) refuse_negation();
    return narrow(&Shape::arrays, {{.unique = true}}, false);
  }

  Shape contains(const Keyword& keyword) {
    if (keyword.negated) refuse_negation();
    const auto count = [&](std::string_view name, std::uint32_t absent) {
      return sibling(keyword, name).is_null() ? absent : as_count(sibling(keyword, name));
    };
    const Extent extent{count("minContains", 1), count("maxContains", unbounded)};
    if (extent.empty()) return narrow(&Shape::arrays, {}, false);
    return narrow(&Shape::arrays,
                  {{.contains = {{demand(keyword.id), demand(keyword.id, true), extent}}}}, false);
  }

  Shape properties(const Keyword& keyword) {
    Shape failing;
    ObjectShape object{.lists_properties = true};
    for (const Id id : document_.members(keyword.id)) {
      const Property property{document_[id].key, demand(id, keyword.negated), keyword.negated};
      if (keyword.negated) failing.add({.objects = {{.properties = {property}}}}, budget_);
      object.properties.push_back(property);
      if (tracks_evaluation_) object.evaluated.names.push_back(property.name);
    }
    return keyword.negated ? failing : narrow(&Shape::objects, {object}, false);
  }

  Shape required(const Keyword& keyword) { return having(keyword.value, keyword.negated); }

  Shape having(const Json& names, bool negated) {
    Shape lacking;
    ObjectShape object;
    std::set<std::string_view> seen;
    for (const Json& name : as_array(names)) {
      if (!seen.insert(as_string(name)).second) continue;
      if (negated) lacking.add(with_property(as_string(name), false), budget_);
      object.properties.push_back({std::string(name.text()), {}, true});
    }
    return negated ? lacking : narrow(&Shape::objects, {object}, false);
  }

  /// additionalProperties, patternProperties and propertyNames.
  Shape other_properties(const Keyword& keyword) {
    if (keyword.negated) refuse_negation();
    ObjectShape object{.invites_others = true};
    const auto add = [&](NameRule rule, const Demands& value) {
      if (value.empty()) return;
      rule.value = value[0];
      object.rules.push_back(std::make_shared<NameRule>(std::move(rule)));
    };
    if (keyword.name == "patternProperties") {
      for (const Id id : document_.members(keyword.id)) {
        add({matching(document_[id].key)}, demand(id));
        if (tracks_evaluation_) object.evaluated.patterns.push_back(matching(document_[id].key));
      }
    } else if (keyword.name == "propertyNames") {
      Dfa banned = Dfa::anything();
      for (const StringShape& names : shape(Demand{keyword.id}).strings) {
        const Dfa lengths = Dfa::of_lengths(names.length.min, names.length.max, budget_);
        banned = banned.minus(names.automaton(budget_).intersect(lengths, budget_), budget_);
      }
      add({std::make_shared<Dfa>(std::move(banned))}, {impossible});
    } else {
      add(unlisted_names(keyword), demand(keyword.id));
      object.evaluated.all = tracks_evaluation_;
    }
    return narrow(&Shape::objects, {object}, false);
  }

  NameRule unlisted_names(const Keyword& keyword) {
    NameRule rule;
    if (const auto listed = document_.find(keyword.schema, "properties")) {
      for (const Id id : document_.members(*listed)) rule.except.push_back(document_[id].key);
      std::sort(rule.except.begin(), rule.except.end());
    }
    if (const auto patterns = document_.find(keyword.schema, "patternProperties")) {
      Dfa names = Dfa::anything();
      for (const Id id : document_.members(*patterns)) {
        names = names.minus(*matching(document_[id].key), budget_);
      }
      rule.names = std::make_shared<Dfa>(std::move(names));
    }
    return rule;
  }

  /// dependentRequired and dependentSchemas: a property is absent, or its consequence holds.
  Shape dependent(const Keyword& keyword) {
    if (keyword.negated) refuse_negation();
    Shape all = Shape::anything();
    for (const Id id : document_.members(keyword.id)) {
      const std::string& name = document_[id].key;
      const Json& value = document_[id].json;
      Shape either = narrow(&Shape::objects, with_property(name, false).objects, false);
      const Shape consequence = value.is_array() ? having(value, false) : copy({id});
      either.add(with_property(name, true).intersect(consequence, budget_), budget_);
      combine(all, either, true);
    }
    return all;
  }

  /// unevaluatedItems and unevaluatedProperties. It returns the whole shape, since each of its
  /// parts has evaluated something else.
  Shape unevaluated(const Keyword& keyword) {
    const Demands value = demand(keyword.id);
    if (keyword.negated && !value.empty()) refuse_negation();
    if (keyword.negated) return {};
    Shape shape = keyword.so_far;
    if (keyword.name == "unevaluatedItems") {
      for (ArrayShape& array : shape.arrays) close(array, value);
    } else {
      for (ObjectShape& object : shape.objects) close(object, value);
    }
    return shape;
  }

  void close(ArrayShape& array, const Demands& value) {
    if (array.evaluated == unbounded) return;
    if (array.contains && !value.empty()) refuse("it is not supported beside 'contains'");
    budget_.spend(array.prefix.size());
    for (std::size_t i = array.evaluated; i < array.prefix.size(); ++i)
      array.prefix[i] = array.prefix[i] + value;
    array.rest = array.rest + value;
    array.evaluated = unbounded;
  }

  void close(ObjectShape& object, const Demands& value) {
    const Evaluated evaluated = std::exchange(object.evaluated, {.all = true});
    if (evaluated.all) return;
    object.invites_others = true;
    if (value.empty()) return;
    NameRule rule{.except = evaluated.names, .value = value[0]};
    std::ranges::sort(rule.except);
    for (const auto& pattern : evaluated.patterns) {
      rule.names = std::make_shared<Dfa>(
          (rule.names ? *rule.names : Dfa::anything()).minus(*pattern, budget_));
    }
    object.rules.push_back(std::make_shared<NameRule>(std::move(rule)));
  }

  // Keywords that combine schemas.

  Shape reference(const Keyword& keyword) {
    const auto resolve = keyword.name == "$ref" ? &Document::resolve : &Document::resolve_dynamic;
    return copy({(document_.*resolve)(keyword.schema, as_string(keyword.value)), keyword.negated});
  }

  Shape negation(const Keyword& keyword) { return copy({keyword.id, !keyword.negated}); }

  /// allOf and anyOf.
  Shape junction(const Keyword& keyword) {
    const bool both = (keyword.name == "allOf") != keyword.negated;
    Shape all = both ? Shape::anything() : Shape{};
    for (const Id id : document_.elements(keyword.id)) {
      const Shape& branch = shape(Demand{id, keyword.negated});
      // A value that meets several branches has been evaluated by them all.
      if (tracks_evaluation_ && !both && !keyword.negated) {
        all.add(all.intersect({.arrays = branch.arrays, .objects = branch.objects}, budget_),
                budget_);
      }
      combine(all, branch, both);
    }
    return all;
  }

  Shape condition(const Keyword& keyword) {
    const auto then = document_.find(keyword.schema, "then");
    const auto otherwise = document_.find(keyword.schema, "else");
    if (!then && !otherwise) {
      Shape any = nothing_asked(keyword);
      if (tracks_evaluation_ && !keyword.negated) any.add(shape(Demand{keyword.id}), budget_);
      return any;
    }
    const auto branch = [&](std::optional<Id> id, bool unmet) {
      return shape(Demand{keyword.id, unmet})
          .intersect(shape(Demand{id.value_or(Document::always), keyword.negated}), budget_);
    };
    Shape either = branch(then, false);
    either.add(branch(otherwise, true), budget_);
    return either;
  }

  /// Each branch, less the others where it cannot be shown to differ from them.
  Shape one_of(const Keyword& keyword) {
    if (keyword.negated) refuse_negation();
    if (!lenient_) return exclusive(keyword);
    try {
      return budget_.with_half([&](Budget&) { return exclusive(keyword); });
    } catch (const Refusal& reason) {
      waive(keyword.id, reason);
      return junction(keyword);
    }
  }

  Shape exclusive(const Keyword& keyword) {
    // OpenAPI's tag must be present, though Pydantic does not require one that has a default.
    const Json& tag = sibling(keyword, "discriminator")["propertyName"];
    const Shape tagged = tag.is_string() ? having(Json::array({tag}), false) : Shape::anything();
    const std::vector<Id> branches = document_.elements(keyword.id);
    Shape any;
    for (const Id id : branches) {
      const Shape branch =
          keyword.so_far.intersect(shape(Demand{id}), budget_).intersect(tagged, budget_);
      Shape alone = branch;
      for (const Id other : branches) {
        if (other == id || is_empty(branch.intersect(shape(Demand{other}), budget_), 3)) continue;
        combine(alone, shape(Demand{other, true}), true);
      }
      any.add(alone, budget_);
    }
    return any;
  }

  /// True only if the shape surely holds no value, judging by `depth` levels of its children.
  bool is_empty(const Shape& shape, int depth) {
    const auto empty_array = [&](const ArrayShape& array) {
      for (std::size_t i = 0; i < array.length.min && i <= array.prefix.size(); ++i) {
        if (is_unmeetable(array.item(i), depth)) return true;
      }
      return false;
    };
    const auto empty_object = [&](const ObjectShape& object) {
      return std::ranges::any_of(object.properties, [&](const Property& property) {
        if (!property.required) return false;
        Demands value = property.value;
        budget_.spend(object.rules.size());
        for (const auto& rule : object.rules) {
          if (!rule->names && rule->covers(property.name)) value = value + Demands{rule->value};
        }
        return is_unmeetable(value, depth);
      });
    };
    return !shape.has_null && !shape.has_true && !shape.has_false && shape.numbers.empty() &&
           shape.strings.empty() && std::ranges::all_of(shape.arrays, empty_array) &&
           std::ranges::all_of(shape.objects, empty_object);
  }

  bool is_unmeetable(const Demands& demands, int depth) {
    budget_.spend(1);
    if (demands == Demands{impossible}) return true;
    if (depth == 0 || demands.size() < 2) return false;
    try {
      return is_empty(shape(demands), depth - 1);
    } catch (const Error&) {
      budget_.spend(1000);
      return false;  // Most often the child is the union that is being read, so it proves nothing.
    }
  }

  /// In the order in which they are read. `properties` comes before `required`, since it sets the
  /// order of the output. `oneOf` is late, so that the others help to tell branches apart, and what
  /// is unevaluated is known last.
  static constexpr std::pair<std::string_view, Shape (Reader::*)(const Keyword&)> keywords[] = {
      {"type", &Reader::type},
      {"$ref", &Reader::reference},
      {"$dynamicRef", &Reader::reference},
      {"const", &Reader::constant},
      {"enum", &Reader::constant},
      {"minimum", &Reader::bound},
      {"maximum", &Reader::bound},
      {"exclusiveMinimum", &Reader::bound},
      {"exclusiveMaximum", &Reader::bound},
      {"multipleOf", &Reader::multiple_of},
      {"minLength", &Reader::extent},
      {"maxLength", &Reader::extent},
      {"pattern", &Reader::pattern},
      {"format", &Reader::format},
      {"prefixItems", &Reader::items},
      {"items", &Reader::items},
      {"additionalItems", &Reader::items},
      {"minItems", &Reader::extent},
      {"maxItems", &Reader::extent},
      {"properties", &Reader::properties},
      {"patternProperties", &Reader::other_properties},
      {"additionalProperties", &Reader::other_properties},
      {"propertyNames", &Reader::other_properties},
      {"minProperties", &Reader::extent},
      {"maxProperties", &Reader::extent},
      {"allOf", &Reader::junction},
      {"required", &Reader::required},
      {"dependentRequired", &Reader::dependent},
      {"dependentSchemas", &Reader::dependent},
      {"dependencies", &Reader::dependent},
      {"anyOf", &Reader::junction},
      {"not", &Reader::negation},
      {"if", &Reader::condition},
      {"uniqueItems", &Reader::unique_items},
      {"contains", &Reader::contains},
      {"$recursiveRef", &Reader::unsupported},
      {"oneOf", &Reader::one_of},
      {"unevaluatedItems", &Reader::unevaluated},
      {"unevaluatedProperties", &Reader::unevaluated},
  };

  Document document_;
  const bool lenient_;
  Budget& budget_;
  const bool tracks_evaluation_;  ///< Some keyword asks what the others have evaluated.
  std::map<Demand, Shape> shapes_;
  std::map<Demands, Shape> joint_;
  std::set<Demand> open_;  ///< Being read.
  std::map<std::string, std::shared_ptr<const Dfa>> patterns_;
  std::map<std::string, std::vector<StringShape>> bounded_patterns_;
};

Schema::Schema(std::string_view text, bool lenient, Budget& budget)
    : reader_(std::make_unique<Reader>(text, lenient, budget)) {}

Schema::~Schema() = default;

const Shape& Schema::shape(const Demands& demands) { return reader_->shape(demands); }

void Schema::waive(const Demands& demands, const Refusal& reason) {
  reader_->waive(place_of(demands), reason);
}

const std::set<std::string>& Schema::waived() const { return reader_->waived; }

void Schema::reject(const Demands& demands, const Refusal& reason) const {
  reader_->reject(place_of(demands), reason);
}

}  // namespace weir::grammar
