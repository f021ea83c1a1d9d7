// Python's values to the library's. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/option_tables.h"
#include "weir/weir.h"

namespace weir::python {

namespace nb = nanobind;

/// A value, and its name for an error: TypeError for the wrong type, else Error.
struct Value {
  nb::handle object;
  std::string_view name;

  [[noreturn]] void wrong(const char* expected) const {
    const std::string type = nb::inst_name(object).c_str();
    throw nb::type_error(concat(name, " must be ", expected, ", not ", type).c_str());
  }
};

/// Keyword arguments. None is the same as a missing one.
class Fields {
 public:
  explicit Fields(const Value& value) {
    if (!PyDict_Check(value.object.ptr())) value.wrong("a dict");
    dict_ = nb::borrow<nb::dict>(value.object);
  }

  template <class T>
  Fields& take(const char* name, T& target) {
    known_.emplace_back(name);
    const nb::handle object = PyDict_GetItemString(dict_.ptr(), name);
    if (object.is_valid() && !object.is_none()) read(Value{object, name}, target);
    return *this;
  }

  /// Refuses a name that was not taken.
  void finish() const {
    for (const auto& item : dict_) {
      const nb::str name(item.first);
      if (std::ranges::count(known_, name.c_str()) == 0) {
        throw nb::type_error(concat(quote(name.c_str()), " is not an option").c_str());
      }
    }
  }

 private:
  nb::dict dict_;
  std::vector<std::string_view> known_;
};

inline void read(const Value& value, bool& target) {
  if (!PyBool_Check(value.object.ptr())) value.wrong("True or False");
  target = value.object.is(Py_True);
}

inline void read(const Value& value, std::string& target) {
  if (!PyUnicode_Check(value.object.ptr())) value.wrong("a str");
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(value.object.ptr(), &size);
  if (!bytes) throw nb::python_error();
  target.assign(bytes, size);
}

template <std::floating_point Number>
void read(const Value& value, Number& target) {
  if (!PyNumber_Check(value.object.ptr())) value.wrong("a number");
  target = static_cast<Number>(PyFloat_AsDouble(value.object.ptr()));
  if (PyErr_Occurred()) throw nb::python_error();
}

template <std::integral Integer>
void read(const Value& value, Integer& target) {
  if (!PyIndex_Check(value.object.ptr())) value.wrong("an int");
  if (!nb::try_cast(value.object, target)) {
    fail(ErrorKind::invalid_argument, value.name, " is out of range");
  }
}

template <class T>
void read(const Value& value, std::optional<T>& target) {
  read(value, target.emplace());
}

template <class T>
void read(const Value& value, std::vector<T>& target) {
  if (!PySequence_Check(value.object.ptr())) value.wrong("a list");
  const std::string name = concat("each of ", value.name);
  for (const nb::handle item : value.object) read(Value{item, name}, target.emplace_back());
}

inline void read(const Value& value, std::map<Token, float>& target) {
  if (!PyDict_Check(value.object.ptr())) value.wrong("a dict");
  for (const auto& [key, number] : nb::borrow<nb::dict>(value.object)) {
    Token token = 0;
    read({key, concat("each key of ", value.name)}, token);
    read({number, concat("each value of ", value.name)}, target[token]);
  }
}

template <class Enum>
requires std::is_enum_v<Enum>
void read(const Value& value, Enum& target) {
  std::string word, words;
  read(value, word);
  const auto known = spellings(target);
  const auto found = std::ranges::find(known, word);
  if (found == known.end()) {
    for (const std::string_view each : known) words += concat(words.empty() ? "" : ", ", each);
    fail(ErrorKind::invalid_argument, value.name, ": ", quote(word), " is not one of ", words);
  }
  target = static_cast<Enum>(found - known.begin());
}

inline void read(const Value& value, EngineOptions& options) {
  Fields fields(value);
  for_each_engine_option(
      [&](const OptionInfo& info, auto member) { fields.take(info.name, options.*member); });
  fields.finish();
  if (!options.draft_model.empty()) options.draft = Draft::model;
}

inline void read(const Value& value, Lora& adapter) {
  Fields(value).take("path", adapter.path).take("scale", adapter.scale).finish();
}

inline void read(const Value& value, OpenOptions& options) {
  Fields(value)
      .take("mmproj", options.mmproj)
      .take("lora", options.lora)
      .take("yarn", options.yarn)
      .finish();
}

inline void read(const Value& value, ToolChoice& target) {
  using enum ToolChoice::Kind;
  std::string word;
  read(value, word);
  if (word == "auto") return;
  target.kind = word == "none" ? none : word == "required" ? required : named;
  if (target.kind == named) target.name = word;
}

inline void read(const Value& value, ResponseFormat& target) {
  target.kind = ResponseFormat::Kind::json_schema;
  read(value, target.schema);
}

inline void read(const Value& value, Request& request) {
  Sampling& sampling = request.sampling;
  Fields fields(value);
  for_each_sampling_option(
      [&](const OptionInfo& info, auto member) { fields.take(info.name, sampling.*member); });
  fields.take("logit_bias", sampling.logit_bias)
      .take("seed", sampling.seed)
      .take("max_tokens", request.max_tokens)
      .take("min_tokens", request.min_tokens)
      .take("ignore_eos", request.ignore_eos)
      .take("skip_special_tokens", request.skip_special_tokens)
      .take("stop", request.stop)
      .take("logprobs", request.logprobs)
      .take("score_prompt", request.score_prompt)
      .take("schema", request.response_format)
      .take("tool_choice", request.tool_choice)
      .take("parallel_tool_calls", request.parallel_tool_calls)
      .take("strict_tools", request.strict_tools)
      .take("thinking_budget", request.thinking_budget)
      .take("cache_salt", request.cache_salt)
      .finish();
}

inline void read(const Value& value, EmbeddingRequest& request) {
  Fields(value)
      .take("dimensions", request.dimensions)
      .take("normalize", request.normalise)
      .take("cache_salt", request.cache_salt)
      .finish();
}

inline void read(const Value& value, RerankRequest& request) {
  Fields(value)
      .take("query", request.query)
      .take("documents", request.documents)
      .take("instruction", request.instruction)
      .take("cache_salt", request.cache_salt)
      .finish();
}

inline void read(const Value& value, ToolCall& call) {
  Fields(value).take("id", call.id).take("name", call.name).take("arguments", call.arguments);
}

/// From pairs of an offset and an Image.
inline void read(const Value& value, std::vector<MessageImage>& images) {
  for (const nb::handle pair : value.object) {
    images.push_back({nb::cast<std::size_t>(pair[0]), nb::cast<Image>(pair[1])});
  }
}

inline void read(const Value& value, Message& message) {
  Fields(value)
      .take("role", message.role)
      .take("content", message.content)
      .take("reasoning_content", message.reasoning)
      .take("tool_calls", message.tool_calls)
      .take("tool_call_id", message.tool_call_id)
      .take("images", message.images);
}

inline void read(const Value& value, Conversation& conversation) {
  Fields(value)
      .take("messages", conversation.messages)
      .take("tools", conversation.tools)
      .take("think", conversation.think)
      .take("template_arguments", conversation.template_arguments)
      .take("reasoning_effort", conversation.reasoning_effort)
      .take("answer_schema", conversation.answer_schema)
      .take("max_image_pixels", conversation.max_image_pixels)
      .take("continue_final_message", conversation.continue_final_message);
}

inline void read(const Value& value, BatchJob& job) {
  bool embeds = false;
  Fields(value)
      .take("prompt", job.prompt)
      .take("conversation", job.conversation)
      .take("request", job.request)
      .take("embed", embeds)
      .take("questions", job.questions)
      .finish();
  job.conversation.answer_schema = job.request.response_format.schema;
  using enum BatchJob::Kind;
  job.kind = embeds ? embed : job.questions.empty() ? chat : decide;
}

template <class T>
T parse(nb::handle object, std::string_view name) {
  T target{};
  read(Value{object, name}, target);
  return target;
}

}  // namespace weir::python
