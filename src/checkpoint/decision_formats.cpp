#include "checkpoint/decision_formats.h"

#include <utility>

#include "base/error.h"

namespace weir {
namespace {

constexpr std::pair<const char*, std::string_view> marks[] = {
    {"joint_config.json", "pplx-decider v1.3"},
    {"decider_config.json", "Mapika's decider"},
    {"head.pt", "Kev"},
    {"judge_config.json", "JEV"},
    {"decision_template.jinja", "a decider that transformers saved"},
};

}  // namespace

void refuse_decision_format(std::string_view name) {
  fail(ErrorKind::bad_model, "Weir does not support the decision format of ", name,
       "; use pplx-decider v1 or v1.1 or d3 as they are published, or a chat model");
}

void refuse_other_deciders(const std::function<bool(const char*)>& has) {
  for (const auto& [file, name] : marks) {
    if (has(file)) refuse_decision_format(concat(name, " (", quote(file), ')'));
  }
}

}  // namespace weir
