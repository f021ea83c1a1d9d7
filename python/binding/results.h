// The library's values to plain Python ones, of which the package makes its classes.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "base/reply_fields.h"
#include "weir/weir.h"

namespace weir::python {

namespace nb = nanobind;

/// Bytes that are not UTF-8 become U+FFFD.
inline nb::object to_python(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

inline nb::object to_python(Token token) { return nb::int_(token); }

inline nb::object to_python(float value) { return nb::float_(value); }

inline nb::object to_python(const ToolCall& call) {
  return nb::make_tuple(to_python(call.name), to_python(call.arguments));
}

inline nb::object to_python(const ScoredToken& scored) {
  const nb::dict top;
  for (const auto& [token, logprob] : scored.top) top[to_python(token)] = logprob;
  return nb::make_tuple(scored.token, scored.logprob, top);
}

template <class T>
nb::object to_python(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return list;
}

inline nb::object to_python(const Delta& delta) {
  return nb::make_tuple(to_python(delta.text), to_python(delta.reasoning), to_python(delta.tokens));
}

inline nb::object to_python(const Reply& reply) {
  const nb::dict timings;
  for_each_field(reply.timings, [&](const char* name, auto value) { timings[name] = value; });
  nb::dict fields;
  fields["text"] = to_python(reply.text);
  fields["reasoning"] = to_python(reply.reasoning);
  fields["tokens"] = to_python(reply.tokens);
  fields["tool_calls"] = to_python(reply.tool_calls);
  fields["logprobs"] = to_python(reply.logprobs);
  fields["prompt_logprobs"] = to_python(reply.prompt_logprobs);
  fields["finish_reason"] = to_python(name_of(reply.finish_reason));
  fields["cache_miss"] = reply.cache_miss ? to_python(to_string(*reply.cache_miss)) : nb::none();
  fields["reasoning_closed"] =
      reply.reasoning_closed ? to_python(name_of(*reply.reasoning_closed)) : nb::none();
  fields["timings"] = timings;
  return fields;
}

inline nb::object to_python(const Engine& engine) {
  const ModelInfo& model = engine.model().info();
  nb::dict fields;
  fields["name"] = to_python(model.name);
  fields["architecture"] = to_python(model.architecture);
  fields["parameters"] = model.parameters;
  fields["vocabulary"] = model.vocabulary;
  fields["context"] = engine.info().options.context;
  fields["has_vision"] = model.has_vision;
  fields["decider"] = model.decider;
  fields["embedder"] = model.embedder;
  fields["width"] = model.width;
  fields["ready"] = to_python(ready_line(engine.info()));
  return fields;
}

}  // namespace weir::python
