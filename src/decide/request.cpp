#include "decide/request.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace weir {
namespace {

void check_count(const FieldPath& field, std::size_t count, std::size_t max,
                 std::string_view things) {
  if (count >= 1 && count <= max) return;
  decide::refuse(field, count == 0 ? "too_short" : "too_long", "must have from 1 to ", max, ' ',
                 things, ", not ", count);
}

void check_options(const Question& question) {
  const FieldPath criteria = {"questions", question.id, "criteria"};
  const std::vector<Question::Option>& options = question.options;
  if (question.kind == Question::Kind::choice) {
    check_count(criteria, options.size(), decide::max_choices, "options");
    std::set<std::string_view> keys;
    for (const Question::Option& option : options) {
      if (keys.insert(option.key).second) continue;
      decide::refuse(criteria, "value_error", "repeats the key ", quote(option.key));
    }
  } else if (question.kind == Question::Kind::score) {
    check_count(criteria, options.size(), decide::max_levels, "levels");
    if (std::ranges::any_of(options, [](const auto& level) { return !level.description; })) {
      decide::refuse(criteria, "missing", "must describe every level");
    }
  } else if (!options.empty() && options.size() != 2) {
    decide::refuse(criteria, "value_error", "must have two options, false and true, or none");
  }
}

}  // namespace

Error decide::request_error(const FieldPath& field, const char* code, std::string_view problem) {
  const std::string subject = field.empty() ? "the request" : format_field(field);
  return {ErrorKind::invalid_argument, concat(subject, ' ', problem), field, code};
}

std::string_view to_string(Question::Kind kind) {
  switch (kind) {
    case Question::Kind::choice: return "choice";
    case Question::Kind::score: return "score";
    default: return "noul";
  }
}

void decide::check(const DecisionRequest& request) {
  check_count({"questions"}, request.questions.size(), max_questions, "questions");
  std::set<std::string_view> ids;
  for (const Question& question : request.questions) {
    if (!ids.insert(question.id).second) {
      refuse({"questions"}, "value_error", "repeats the id ", quote(question.id));
    }
    check_options(question);
  }
  if (const auto value = request.temperature; value && !(*value > 0 && std::isfinite(*value))) {
    refuse({"temperature"}, "greater_than", "must be a finite number above 0, not ", *value);
  }
  for_each_passage(request, [](const Passage& passage) {
    if (!std::ranges::is_sorted(passage.images, {}, &MessageImage::offset) ||
        (!passage.images.empty() && passage.images.back().offset > passage.text.size())) {
      refuse({}, "value_error", "has images that are out of order, or past the end of their text");
    }
  });
}

std::vector<std::string> decide::option_names(const Question& question) {
  if (question.kind == Question::Kind::noul) return {"false", "true"};
  std::vector<std::string> names;
  names.reserve(question.options.size());
  for (const Question::Option& option : question.options) {
    names.push_back(question.kind == Question::Kind::choice ? option.key : concat(names.size()));
  }
  return names;
}

}  // namespace weir
