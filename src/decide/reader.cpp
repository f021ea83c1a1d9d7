#include "decide/reader.h"

#include <algorithm>

#include "jinja/printing.h"

namespace weir::decide {
namespace {

using Kind = Question::Kind;

bool is_among(std::string_view key, std::initializer_list<std::string_view> keys) {
  return std::ranges::count(keys, key) > 0;
}

/// A misspelt field of a question would change its answer, so it is not passed over.
void refuse_others(const Place& object, std::initializer_list<std::string_view> keys) {
  for (const Place& member : object.members()) {
    if (is_among(member.key(), keys)) continue;
    std::string known;
    for (const std::string_view key : keys) known += concat(known.empty() ? "" : ", ", key);
    member.refuse("extra_forbidden", "is not a field; there are ", known);
  }
}

Kind read_kind(const Place& type) {
  for (const Kind kind : {Kind::choice, Kind::noul, Kind::score}) {
    if (type.string() == to_string(kind)) return kind;
  }
  type.refuse("union_tag_invalid", "must be 'choice', 'noul' or 'score', not ",
              quote(type.string()));
}

/// Empty for what is missing, null, "", [] or {}.
Passage read_optional(const Place& place, PassageReader& passages) {
  if (!place) return {};
  Passage passage = passages.read(place);
  return place.value().truthy() ? std::move(passage) : Passage();
}

Question read_question(const Place& place, PassageReader& passages) {
  Question question{.id = place.key(), .kind = read_kind(place["type"])};
  refuse_others(place, {"type", "instructions", "criteria"});
  question.instructions = read_optional(place["instructions"], passages);

  const Place criteria = place["criteria"];
  if (question.kind == Kind::choice) {
    for (const Place& option : criteria.required().members()) {
      question.options.push_back({.key = option.key()});
      if (option) question.options.back().description = passages.read(option);
    }
  } else if (question.kind == Kind::score) {
    for (const Place& level : criteria.required().items()) {
      question.options.push_back(
          {.description = passages.read(level), .legend = jinja::to_json(level.value()).bytes()});
    }
  } else {
    refuse_others(criteria, {"true", "false"});
    for (const char* key : {"false", "true"}) {
      question.options.push_back({.description = read_optional(criteria[key], passages)});
    }
  }
  return question;
}

void read_settings(const Place& root, DecisionRequest& request) {
  if (const Place model = root["model"]) model.string();
  if (const Place salt = root["cache_salt"]) request.cache_salt = salt.string();
  if (root["videos"].value().truthy()) {
    root["videos"].refuse("value_error", "is not supported; send frames as images");
  }
  if (const Place thinking = root["thinking"]["enabled"]; thinking.value().truthy()) {
    thinking.refuse("value_error", "must be false, since a decision generates nothing");
  }
  for (const Place& member : root.members()) {
    if (member && !is_among(member.key(), {"model", "state", "questions", "images", "videos",
                                           "assets", "thinking", "cache_salt"})) {
      request.ignored.push_back(member.key());
    }
  }
}

}  // namespace

DecisionRequest read_request(const Place& root, const std::vector<Place>& questions,
                             const Parts& parts) {
  const Place state = root["state"];
  if (!state.value().is_defined()) state.required();

  DecisionRequest request;
  read_settings(root, request);
  PassageReader passages(root["assets"], parts);
  for (const Place& image : root["images"].items()) {
    request.images.push_back({0, passages.read_image(image)});
  }
  if (state) request.state = passages.read_state(state);
  for (const Place& question : questions) {
    request.questions.push_back(read_question(question, passages));
  }
  check(request);
  passages.finish();
  return request;
}

}  // namespace weir::decide

weir::DecisionRequest weir::read_decision_request(std::string_view json,
                                                  const decide::Parts& parts) {
  const decide::Place root = decide::Place::parse(json);
  return decide::read_request(root, root["questions"].required().members(), parts);
}
