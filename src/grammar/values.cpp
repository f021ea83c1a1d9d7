#include "grammar/values.h"

#include <utility>

namespace weir::grammar {

Values::Values(Schema& schema, Budget& budget) : schema_(schema), budget_(budget) {
  find(Schema::root(), false);
  for (Id id = 0; id < values_.size(); ++id) {  // It grows as children are found.
    Value value{values_[id].demands, values_[id].canonical};
    try {
      value.shape = &schema.shape(value.demands);
      for (const ArrayShape& array : value.shape->arrays)
        value.arrays.push_back(resolve(array, value));
      for (const ObjectShape& object : value.shape->objects) {
        value.objects.push_back(resolve(object, value));
      }
    } catch (const Refusal& reason) {
      schema.reject(value.demands, reason);
    }
    values_[id] = std::move(value);
  }
}

Values::Id Values::find(const Demands& demands, bool canonical) {
  budget_.spend(1 + demands.size());
  const auto [entry, added] = ids_.try_emplace({demands, canonical}, values_.size());
  if (added) {
    budget_.spend(32);
    values_.push_back({demands, canonical});
  }
  return entry->second;
}

Values::Array Values::resolve(const ArrayShape& shape, const Value& owner) {
  const auto& contains = shape.contains;
  const bool canonical = owner.canonical || shape.unique;
  Array array{.length = shape.length,
              .count = contains ? contains->count : Extent{},
              .unique = shape.unique};
  for (std::size_t i = 0; i <= shape.prefix.size(); ++i) {
    const Demands& item = shape.item(i);
    array.items.push_back(find(
        contains && array.count.max != unbounded ? item + contains->failing : item, canonical));
    if (contains) array.matches.push_back(find(item + contains->meeting, canonical));
  }
  return array;
}

Values::Object Values::resolve(const ObjectShape& shape, const Value& owner) {
  Object object{.size = shape.size};
  std::uint32_t required = 0;
  for (const Property& property : shape.properties) {
    Demands value = property.value;
    for (const auto& rule : shape.rules) {
      budget_.spend(1 + value.size() / 8 + (rule->names ? property.name.size() / 4 : 0));
      if (rule->covers(property.name)) value = value + Demands{rule->value};
    }
    budget_.spend(property.name.size() * 8);  // For the terms that will spell it.
    object.named.push_back({property.name, find(value, owner.canonical), property.required});
    required += property.required;
  }
  // A count of properties is only as good as their names are distinct, which a grammar cannot see.
  if (shape.size.min > std::max(required, 1U)) {
    schema_.waive(
        owner.demands,
        Refusal("its minProperties is above 1, and above the number of required properties"));
  }
  object.size.min = std::min(shape.size.min, 1U);
  if (!shape.lists_properties || shape.invites_others || shape.properties.empty()) {
    object.others = other_names(shape, owner.canonical);
  }
  if (!owner.canonical) return object;
  // Only names that are known can be kept in one order.
  std::ranges::sort(object.named, {}, &Object::Named::name);
  if (!object.named.empty()) object.others.clear();
  if (object.named.empty()) object.size.max = std::min(object.size.max, 1U);
  return object;
}

std::vector<Values::Object::Others> Values::other_names(const ObjectShape& shape, bool canonical) {
  // A rule's exceptions are all named properties, so they do not matter here.
  Demands everywhere;
  for (const auto& rule : shape.rules) {
    if (!rule->names) everywhere = everywhere + Demands{rule->value};
  }
  if (everywhere == Demands{impossible}) return {};

  std::vector<std::string> taken;
  taken.reserve(shape.properties.size());
  for (const Property& property : shape.properties) taken.push_back(property.name);
  std::vector<std::pair<Dfa, Demands>> parts;
  parts.emplace_back(Dfa::of_strings(taken, budget_).complement(budget_), everywhere);
  for (const auto& rule : shape.rules) {
    if (!rule->names) continue;
    for (const auto& [names, value] : std::exchange(parts, {})) {
      Dfa inside = names.intersect(*rule->names, budget_);
      Dfa outside = names.minus(*rule->names, budget_);
      if (!inside.empty() && rule->value != impossible) {
        parts.emplace_back(std::move(inside), value + Demands{rule->value});
      }
      if (!outside.empty()) parts.emplace_back(std::move(outside), value);
    }
  }
  std::vector<Object::Others> others;
  others.reserve(parts.size());
  for (auto& [names, value] : parts) others.push_back({std::move(names), find(value, canonical)});
  return others;
}

}  // namespace weir::grammar
