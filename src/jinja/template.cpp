#include "jinja/template.h"

#include "base/utf8.h"
#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/evaluator.h"

namespace weir::jinja {
namespace {

std::uint64_t size_of(const Value& value);

std::uint64_t size_of(const Dict& dict) {
  std::uint64_t size = 0;
  for (const auto& [key, value] : dict) size += size_of(key) + size_of(value);
  return size;
}

/// About the bytes that the value takes.
std::uint64_t size_of(const Value& value) {
  std::uint64_t size = 64;
  if (value.is_string()) size += value.bytes().size();
  if (value.is_dict()) size += size_of(value.dict());
  if (value.is_sequence()) {
    for (const Value& item : value.items()) size += size_of(item);
  }
  return size;
}

}  // namespace

Template::Template(std::string_view source) {
  constexpr std::size_t largest = 1 << 20;
  if (source.size() > largest) fail(ErrorKind::bad_model, "it is over ", format_bytes(largest));
  if (const std::size_t valid = valid_prefix(source); valid < source.size()) {
    fail(ErrorKind::bad_model, "it is not UTF-8 at byte ", valid + 1, ", so save it as UTF-8");
  }
  block_ = std::make_shared<const Block>(parse(source));
}

MarkedText Template::render(const Dict& variables, const Limits& limits) const {
  const std::uint64_t input = size_of(variables);
  const Budget budget(limits.steps + 64 * input, limits.bytes + 16 * input);
  try {
    return evaluate(*block_, variables);
  } catch (const Raised& raised) {
    fail(ErrorKind::invalid_argument,
         "the chat template refuses this conversation: ", quote(raised.message));
  } catch (const Error& error) {
    fail(error.kind(), "the chat template fails on this conversation at ", error.what());
  }
}

}  // namespace weir::jinja
