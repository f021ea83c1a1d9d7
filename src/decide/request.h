// What holds for a decision's request on any model.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "weir/decide.h"

namespace weir::decide {

inline constexpr int max_tokens = 8192;  ///< In one question's prompt.
inline constexpr int max_questions = 1024;
inline constexpr int max_choices = 255;
inline constexpr int max_levels = 10;

/// An `invalid_argument` of the form "FIELD problem". `code` is as in Error::code.
Error request_error(const FieldPath& field, const char* code, std::string_view problem);

template <class... Parts>
[[noreturn]] void refuse(const FieldPath& field, const char* code, const Parts&... parts) {
  throw request_error(field, code, concat(parts...));
}

/// Throws unless every count and setting is in range.
void check(const DecisionRequest& request);

/// As in Answer::options.
std::vector<std::string> option_names(const Question& question);

/// Calls `visit` with the state, and with each question's instructions and descriptions.
template <class Request, class Visit>
void for_each_passage(Request& request, const Visit& visit) {
  if (request.state) visit(*request.state);
  for (auto& question : request.questions) {
    visit(question.instructions);
    for (auto& option : question.options) {
      if (option.description) visit(*option.description);
    }
  }
}

}  // namespace weir::decide
