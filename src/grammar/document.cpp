#include "grammar/document.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "json/parse.h"

namespace weir::grammar {
namespace {

/// One step of a JSON pointer in a URI fragment, without its escapes.
std::string unescape(std::string_view step) {
  std::string name;
  for (std::size_t i = 0; i < step.size(); ++i) {
    const std::string_view next = step.substr(i + 1, 2);
    unsigned char byte = 0;
    if (step[i] == '%' && next.size() == 2 &&
        std::from_chars(next.data(), next.data() + next.size(), byte, 16).ptr == next.data() + 2) {
      name += static_cast<char>(byte);
      i += 2;
    } else if (step[i] == '~' && (next.starts_with('0') || next.starts_with('1'))) {
      name += step[++i] == '0' ? '~' : '/';
    } else {
      name += step[i];
    }
  }
  return name;
}

/// The address that a reference means, by RFC 3986, less its fragment.
std::string address_of(std::string_view reference, std::string_view base) {
  reference = reference.substr(0, reference.find('#'));
  if (reference.empty()) return std::string(base);
  if (reference.find(':') < reference.find('/')) return std::string(reference);
  if (reference.starts_with("//")) return concat(base.substr(0, base.find(':') + 1), reference);
  const std::size_t host = base.find("//");
  const std::size_t root = host == base.npos ? 0 : std::min(base.find('/', host + 2), base.size());
  const std::filesystem::path path = root > 0 && root == base.size() ? "/" : base.substr(root);
  return concat(base.substr(0, root),
                (path.parent_path() / reference).lexically_normal().generic_string());
}

/// With its '#', or empty.
std::string_view fragment_of(std::string_view reference) {
  return reference.substr(std::min(reference.find('#'), reference.size()));
}

Json parse_schema(std::string_view text) try {
  return json::parse(text, json::strict_limits);
} catch (const json::ParseError& error) {
  fail(ErrorKind::invalid_argument, "the schema ", error.what());
}

/// OpenAI's {"name": ..., "schema": ...} has no keyword of a schema, and so would allow anything.
bool is_wrapped(const Json& json) {
  return json["schema"].is_object() && std::ranges::all_of(json.keys(), [](const std::string& key) {
           return key == "schema" || key == "name" || key == "description" || key == "strict";
         });
}

}  // namespace

std::string_view as_string(const Json& value) {
  if (!value.is_string()) refuse("it must be a string");
  return value.text();
}

const std::vector<Json>& as_array(const Json& value) {
  if (!value.is_array()) refuse("it must be an array");
  return value.items();
}

Number as_number(const Json& value) {
  if (!value.is_number()) refuse("it must be a number");
  if (const auto exact = value.integer<std::int64_t>()) return Number::of(*exact);
  if (const auto exact = value.integer<std::uint64_t>()) return Number::of(*exact);
  return {value.number()};
}

std::uint32_t as_count(const Json& value) {
  const double count = as_number(value).nearest;
  if (count < 0 || count != std::floor(count)) refuse("it must be a whole number, 0 or more");
  constexpr double out_of_reach = unbounded - 1;
  return static_cast<std::uint32_t>(std::min(count, out_of_reach));
}

Document::Document(std::string_view text, Budget& budget) : budget_(budget) {
  if (text.size() > max_schema_bytes) {
    fail(ErrorKind::invalid_argument, "the schema is larger than ", format_bytes(max_schema_bytes));
  }
  const Json json = parse_schema(text);
  if (is_wrapped(json)) {
    fail(ErrorKind::invalid_argument, "the schema is inside a wrapper; give the value of 'schema'");
  }
  nodes_.push_back({true});
  nodes_.push_back({json, always, "#"});
}

Document::Id Document::child(Id parent, const Json& json, std::string_view key, bool literal) {
  budget_.spend(1 + key.size() / 64);
  const auto [entry, added] = ids_.try_emplace({&json, literal}, nodes_.size());
  if (added) nodes_.push_back({json, parent, std::string(key), literal});
  return entry->second;
}

std::optional<Document::Id> Document::find(Id object, std::string_view key, bool literal) {
  const Json* found = nodes_[object].json.find(key);
  if (!found) return std::nullopt;
  return child(object, *found, key, literal);
}

std::vector<Document::Id> Document::elements(Id array, bool literal) {
  std::vector<Id> ids;
  for (const Json& element : as_array(nodes_[array].json)) {
    ids.push_back(child(array, element, concat(ids.size()), literal));
  }
  return ids;
}

std::vector<Document::Id> Document::members(Id object, bool literal) {
  const Json& json = nodes_[object].json;
  if (!json.is_object()) refuse("it must be an object");
  std::vector<Id> ids;
  for (const Json& member : json.items()) {
    ids.push_back(child(object, member, json.keys()[ids.size()], literal));
  }
  return ids;
}

void Document::index(Id schema, std::string base) {
  const Json& json = nodes_[schema].json;
  const std::string& own = json["$id"].text();
  if (schema == root || (!own.empty() && !own.starts_with('#'))) {
    bases_[schema] = base = address_of(own, base);
    addresses_.emplace(base, schema);
  }
  budget_.spend(base.size() / 16);
  if (own.starts_with('#'))
    addresses_.emplace(base + own, schema);  // An anchor of the older drafts.
  for (const char* key : {"$anchor", "$dynamicAnchor"}) {
    if (json[key].is_string()) addresses_.emplace(concat(base, '#', json[key].text()), schema);
  }
  ++dynamic_anchors_[json["$dynamicAnchor"].text()];

  constexpr std::string_view named =
      " properties patternProperties $defs definitions dependentSchemas dependencies ";
  constexpr std::string_view plain =
      " items prefixItems additionalItems unevaluatedItems contains additionalProperties "
      "unevaluatedProperties propertyNames allOf anyOf oneOf not if then else ";
  for (const std::string& key : json.keys()) {
    const auto is_in = [word = concat(' ', key, ' ')](std::string_view list) {
      return list.find(word) != list.npos;
    };
    if (!is_in(named) && !is_in(plain)) continue;
    const Id id = child(schema, json[key], key, false);
    const std::vector<Id> inner = json[key].is_array()                    ? elements(id)
                                  : json[key].is_object() && is_in(named) ? members(id)
                                                                          : std::vector{id};
    for (const Id each : inner) index(each, base);
  }
}

Document::Id Document::resolve_dynamic(Id from, std::string_view reference) {
  const Id target = resolve(from, reference);
  const std::string& name = nodes_[target].json["$dynamicAnchor"].text();
  if (!name.empty() && fragment_of(reference) == '#' + name && dynamic_anchors_[name] > 1) {
    refuse("several dynamic anchors have its name; use '$ref'");
  }
  return target;
}

Document::Id Document::resolve(Id from, std::string_view reference) {
  if (bases_.empty()) index(root, "");
  while (!bases_.contains(from)) from = nodes_[from].parent;
  const std::string_view fragment = fragment_of(reference);
  const bool is_anchor = fragment.size() > 1 && fragment[1] != '/';
  const auto found =
      addresses_.find(concat(address_of(reference, bases_[from]), is_anchor ? fragment : ""));
  if (found == addresses_.end())
    refuse(quote(reference), " is not in this document, and nothing is fetched");
  Id target = found->second;
  for (std::string_view rest = is_anchor || fragment.empty() ? "" : fragment.substr(1);
       !rest.empty();) {
    const std::string_view step = rest.substr(1, rest.find('/', 1) - 1);
    rest.remove_prefix(1 + step.size());
    std::optional<Id> next = find(target, unescape(step));
    if (const Json& json = nodes_[target].json; json.is_array()) {
      std::size_t index = json.items().size();
      std::from_chars(step.data(), step.data() + step.size(), index);
      if (index < json.items().size())
        next = child(target, json.items()[index], concat(index), false);
    }
    if (!next) refuse(quote(reference), " points at nothing");
    target = *next;
  }
  return target;
}

std::string Document::path(Id id) const {
  std::string text = nodes_[id].key;
  while ((id = nodes_[id].parent) != always) text.insert(0, nodes_[id].key + '/');
  return text;
}

}  // namespace weir::grammar
