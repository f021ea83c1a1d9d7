#include "decide/reader.h"

#include <algorithm>

#include "base/salt.h"
#include "decide/request.h"
#include "json/parse.h"

namespace weir::decide {
namespace {

using Kind = Question::Kind;

class RequestDocument final : public json::Document {
 public:
  using Document::Document;

  std::exception_ptr error(const Cursor& at, const json::Fault& fault) const override {
    return std::make_exception_ptr(request_error(at.path(), fault.code, fault.problem));
  }
};

bool is_among(std::string_view key, std::initializer_list<std::string_view> keys) {
  return std::ranges::count(keys, key) > 0;
}

/// A misspelt field of a question would change its answer, so it is not passed over.
void refuse_others(const Cursor& object, std::initializer_list<std::string_view> keys) {
  for (const Cursor& member : object.members()) {
    if (is_among(member.key(), keys)) continue;
    std::string known;
    for (const std::string_view key : keys) known += concat(known.empty() ? "" : ", ", key);
    member.fail({"extra_forbidden", concat("is not a field; there are ", known)});
  }
}

Kind read_kind(const Cursor& type) {
  for (const Kind kind : {Kind::choice, Kind::noul, Kind::score}) {
    if (type.text() == to_string(kind)) return kind;
  }
  type.fail({"union_tag_invalid",
             concat("must be 'choice', 'noul' or 'score', not ", quote(type.text()))});
}

/// Empty for what is missing, null, "", [] or {}.
Passage read_optional(const Cursor& field, PassageReader& passages) {
  if (!field) return {};
  Passage passage = passages.read(field);
  return field.value().truthy() ? std::move(passage) : Passage();
}

Question read_question(const Cursor& field, PassageReader& passages) {
  Question question{.id = field.key(), .kind = read_kind(field["type"])};
  refuse_others(field, {"type", "instructions", "criteria"});
  question.instructions = read_optional(field["instructions"], passages);

  const Cursor criteria = field["criteria"];
  if (question.kind == Kind::choice) {
    for (const Cursor& option : criteria.required().members()) {
      question.options.push_back({.key = option.key()});
      if (option) question.options.back().description = passages.read(option);
    }
  } else if (question.kind == Kind::score) {
    for (const Cursor& level : criteria.required().items()) {
      question.options.push_back(
          {.description = passages.read(level), .legend = level.value().dump(json::python_style)});
    }
  } else {
    refuse_others(criteria, {"true", "false"});
    for (const char* key : {"false", "true"}) {
      question.options.push_back({.description = read_optional(criteria[key], passages)});
    }
  }
  return question;
}

void read_settings(const Cursor& root, DecisionRequest& request) {
  request.model = root["model"].text_or("");
  if (const Cursor salt = root["cache_salt"]) request.cache_salt = salt.text();
  for (const std::string_view key : user_fields) {
    request.cache_salt = narrow_salt(request.cache_salt, key, root[key].text_or(""));
  }
  if (root["videos"].value().truthy()) {
    root["videos"].refuse("is not supported; send frames as images");
  }
  if (const Cursor thinking = root["thinking"]["enabled"]; thinking.value().truthy()) {
    thinking.refuse("must be false, since a decision generates nothing");
  }
  for (const Cursor& member : root.members()) {
    if (member &&
        !is_among(member.key(), {"model", "state", "questions", "images", "videos", "assets",
                                 "thinking", "cache_salt", "user", "safety_identifier"})) {
      request.ignored.push_back(member.key());
    }
  }
}

}  // namespace

Cursor parse_request(std::string_view text) try {
  return Cursor(std::make_shared<RequestDocument>(json::parse(text, {.huge_numbers = true})));
} catch (const json::ParseError& error) {
  refuse({}, "json_invalid", error.what());
}

DecisionRequest read_request(const Cursor& root, const std::vector<Cursor>& questions,
                             const Parts& parts) {
  const Cursor state = root["state"];
  if (!root.value().find("state")) state.required();  // It may be null, but not left out.

  DecisionRequest request;
  read_settings(root, request);
  PassageReader passages(root["assets"], parts);
  for (const Cursor& image : root["images"].items()) {
    request.images.push_back({0, passages.read_image(image)});
  }
  if (state) request.state = passages.read_state(state);
  for (const Cursor& question : questions) {
    request.questions.push_back(read_question(question, passages));
  }
  check(request);
  passages.finish();
  return request;
}

}  // namespace weir::decide

weir::DecisionRequest weir::read_decision_request(std::string_view json,
                                                  const decide::Parts& parts) {
  const Cursor root = decide::parse_request(json);
  return decide::read_request(root, root["questions"].required().members(), parts);
}
