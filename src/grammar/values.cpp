#include "grammar/values.h"

#include <utility>

namespace weir::grammar {

Values::Values(Schema& schema, bool lenient, Budget& budget) : lenient_(lenient), budget_(budget) {
  find(Schema::root());
  for (Id id = 0; id < values_.size(); ++id) {  // It grows as children are found.
    Value value{values_[id].demands};
    try {
      value.shape = &schema.shape(value.demands);
      for (const ArrayShape& array : value.shape->arrays) value.arrays.push_back(resolve(array));
      for (const ObjectShape& object : value.shape->objects) {
        value.objects.push_back(resolve(object));
      }
    } catch (const Refusal& reason) {
      schema.reject(value.demands, reason);
    }
    values_[id] = std::move(value);
  }
}

Values::Id Values::find(const Demands& demands) {
  budget_.spend(1 + demands.size());
  const auto [entry, added] = ids_.try_emplace(demands, values_.size());
  if (added) {
    budget_.spend(32);
    values_.push_back({demands});
  }
  return entry->second;
}

Values::Array Values::resolve(const ArrayShape& shape) {
  Array array{.rest = find(shape.rest), .length = shape.length};
  for (const Demands& item : shape.prefix) array.prefix.push_back(find(item));
  return array;
}

Values::Object Values::resolve(const ObjectShape& shape) {
  Object object{.size = shape.size};
  std::uint32_t required = 0;
  for (const Property& property : shape.properties) {
    Demands value = property.value;
    for (const auto& rule : shape.rules) {
      budget_.spend(1 + value.size() / 8 + (rule->names ? property.name.size() / 4 : 0));
      if (rule->covers(property.name)) value = value + Demands{rule->value};
    }
    budget_.spend(property.name.size() * 8);  // For the terms that will spell it.
    object.named.push_back({property.name, find(value), property.required});
    required += property.required;
  }
  // A count of properties is only as good as their names are distinct, which a grammar cannot see.
  if (shape.size.min > std::max(required, 1U) && !lenient_) {
    refuse("its minProperties is above 1, and above the number of required properties");
  }
  object.size.min = std::min(shape.size.min, 1U);
  if (!shape.lists_properties || shape.invites_others || shape.properties.empty()) {
    object.others = other_names(shape);
  }
  return object;
}

std::vector<Values::Object::Others> Values::other_names(const ObjectShape& shape) {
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
  for (auto& [names, value] : parts) others.push_back({std::move(names), find(value)});
  return others;
}

}  // namespace weir::grammar
