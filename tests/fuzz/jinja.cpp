// An input is a template, which is rendered with a small conversation.
#include "fuzz/fuzz.h"
#include "jinja/json.h"
#include "jinja/template.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace weir::jinja;
  static const Value variables =
      parse_json(R"({"s": " é<b>\n", "xs": [3, 1.5, null], "d": {"a": {}},
      "messages": [{"role": "user", "content": "Hi"}], "tools": [{"name": "f"}]})")
          .value_or(Dict());
  try {
    Template({data, size}).render(variables.dict(), {.steps = 1000, .bytes = 1 << 20});
    weir::fuzz::accept();
  } catch (const weir::Error&) {
    return 0;  // A refusal is the right answer to most inputs.
  }
  return 0;
}
