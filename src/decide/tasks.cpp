#include <algorithm>

#include "decide/reader.h"
#include "decide/request.h"
#include "weir/decision_tasks.h"

namespace weir {
namespace {

int read_expected(const Cursor& expected, const Question& question) {
  const Json& value = expected.required().value();
  std::string name(value.is_string() ? value.text() : value.dump(json::python_style));
  // pandas writes a level as 1.0.
  if (!value.is_string() && name.ends_with(".0")) name.resize(name.size() - 2);
  if (question.kind == Question::Kind::noul) {
    name = name == "yes" ? "true" : name == "no" ? "false" : name;
  }
  const std::vector<std::string> names = decide::option_names(question);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    expected.refuse("is ", quote(name), ", which is not an option of its question");
  }
  return static_cast<int>(found - names.begin());
}

}  // namespace

DecisionTask read_decision_task(std::string_view json) {
  const Cursor root = decide::parse_request(json);
  const Cursor request = root["request"];
  DecisionTask task{request ? decide::read_request(request, request["questions"].members())
                            : decide::read_request(root, {root["question"].required()})};
  const Cursor expected = root["expected"];
  for (const Question& question : task.request.questions) {
    task.expected.push_back(read_expected(request ? expected[question.id] : expected, question));
  }
  return task;
}

}  // namespace weir
