#include "server/protocols/reading.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/option_tables.h"

namespace weir::server {
namespace {

constexpr std::size_t max_stops = 256;
constexpr std::size_t longest_stop = 4096;

/// A setting of another server that would change the answer.
struct Foreign {
  std::string_view key;
  std::optional<double> neutral;  ///< The value that asks for nothing; true is 1.
  std::string_view way_out = "leave it out";
};

constexpr std::string_view use_format = "use a JSON schema as the response's format";

constexpr std::array foreign_settings = {
    Foreign{"allowed_token_ids", {}, "use logit_bias"},
    Foreign{"bad_words", {}, "use logit_bias"},
    Foreign{"best_of", 1, "use n"},
    Foreign{"chat_template"},
    Foreign{"documents"},
    Foreign{"dry_multiplier", 0},
    Foreign{"dynatemp_range", 0},
    Foreign{"ebnf", {}, use_format},
    Foreign{"grammar", {}, use_format},
    Foreign{"guided_choice", {}, use_format},
    Foreign{"guided_grammar", {}, use_format},
    Foreign{"guided_json", {}, use_format},
    Foreign{"guided_regex", {}, use_format},
    Foreign{"include_stop_str_in_output", 0},
    Foreign{"json_schema", {}, use_format},
    Foreign{"length_penalty", 1},
    Foreign{"logits_processors"},
    Foreign{"lora"},
    Foreign{"lora_path"},
    Foreign{"mirostat", 0},
    Foreign{"moderation"},
    Foreign{"n_predict", -1, "use max_tokens"},
    Foreign{"prompt_embeds"},
    Foreign{"prompt_logprobs", {}, "use echo with logprobs on /v1/completions"},
    Foreign{"regex", {}, use_format},
    Foreign{"stop_token_ids", {}, "use stop strings"},
    Foreign{"structured_outputs", {}, use_format},
    Foreign{"tfs_z", 1},
    Foreign{"top_a", 0},
    Foreign{"top_n_sigma", -1},
    Foreign{"truncate_prompt_tokens", {}, "a prompt is never truncated"},
    Foreign{"typical_p", 1},
    Foreign{"use_beam_search", 0},
    Foreign{"xtc_probability", 0},
};

/// vllm-router adds these to every request, with the values that ask for nothing.
constexpr std::array<std::pair<std::string_view, double>, 5> router_settings = {{
    {"include_reasoning", 1},
    {"no_stop_trim", 0},
    {"return_hidden_states", 0},
    {"separate_reasoning", 1},
    {"stream_reasoning", 1},
}};

bool asks_for_nothing(const Cursor& field, std::optional<double> neutral) {
  if (!field) return true;
  if (field.value().is_number()) return field.number() == neutral;
  if (field.value().is_boolean()) return (field.boolean() ? 1 : 0) == neutral;
  return field.value().text().empty() && field.value().items().empty();
}

bool parse_token(std::string_view text, Token& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

std::optional<float> read_float(const Cursor& field) {
  const std::optional<double> value = field.optional_number();
  if (!value) return std::nullopt;
  if (std::abs(*value) > std::numeric_limits<float>::max()) field.refuse("is too large");
  return static_cast<float>(*value);
}

/// -1 asks for a fresh seed, as in llama.cpp and vLLM.
std::optional<std::uint64_t> read_seed(const Cursor& field) {
  const std::optional<double> value = field.optional_number();
  if (!value || value == -1) return std::nullopt;
  if (const auto seed = field.value().integer<std::uint64_t>()) return seed;
  if (const auto seed = field.value().integer<std::int64_t>()) return *seed;
  if (*value != std::floor(*value) || std::abs(*value) > 0x1p53) {
    field.refuse("must be a whole number of at most 64 bits");
  }
  return static_cast<std::int64_t>(*value);
}

std::map<Token, float> read_bias(const Cursor& field) {
  std::map<Token, float> biases;
  if (!field) return biases;
  const Json& object = field.object();
  for (std::size_t i = 0; i < object.keys().size(); ++i) {
    Token token = 0;
    if (!parse_token(object.keys()[i], token) || !object.items()[i].is_number()) {
      field.refuse("must map token ids to numbers, and ", quote(object.keys()[i]), " does not");
    }
    biases[token] = std::strtof(object.items()[i].text().c_str(), nullptr);
  }
  return biases;
}

Sampling read_sampling(const Cursor& body) {
  Sampling sampling{.logit_bias = read_bias(body["logit_bias"]), .seed = read_seed(body["seed"])};
  for_each_sampling_option(
      [&]<class T>(const OptionInfo& info, std::optional<T> Sampling::*member) {
        if constexpr (std::integral<T>) {
          sampling.*member = body[info.name].optional_int(-1);
        } else {
          sampling.*member = read_float(body[info.name]);
        }
      });
  if (!sampling.repetition_penalty) {
    sampling.repetition_penalty =
        read_float(stands_for("repetition_penalty", body["repeat_penalty"]));
  }
  if (sampling.top_k == -1) sampling.top_k = 0;
  // Clients send a top_p of 0 to keep only the likeliest token.
  if (sampling.top_p == 0) sampling.top_p = std::numeric_limits<float>::min();
  return sampling;
}

/// Claude Code puts a line first that changes with each request, so no prompt would share a prefix.
void drop_billing_line(std::vector<Message>& messages) {
  if (messages.empty() || messages.front().role != "system") return;
  std::string& text = messages.front().content;
  if (!text.starts_with("x-anthropic-billing-header:")) return;
  text.erase(0, text.find_first_not_of("\r\n", text.find('\n')));
  if (text.empty()) messages.erase(messages.begin());
}

/// A grammar starts at the reply's first token, so it would not hold the whole answer to its form.
void refuse_grammar_after_prefill(const Request& request, const Cursor& messages) {
  const ToolChoice::Kind choice = request.tool_choice.kind;
  if (request.response_format.kind != ResponseFormat::Kind::text ||
      choice == ToolChoice::Kind::required || choice == ToolChoice::Kind::named) {
    messages.fail({"unsupported",
                   "cannot be continued in a format or with a forced call; leave that out, or end "
                   "with the user's message"});
  }
}

}  // namespace

Task read_settings(const Cursor& body) {
  for (const auto& [key, neutral, way_out] : foreign_settings) {
    if (!asks_for_nothing(body[key], neutral)) unsupported(body[key], way_out);
  }
  for (const auto& [key, neutral] : router_settings) {
    if (!asks_for_nothing(body[key], neutral)) pass_over(body[key]);
  }
  allow(body, {"model", "user", "metadata", "store", "service_tier", "safety_identifier",
               "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"});
  Task task;
  task.stream = body["stream"].boolean_or(false);
  Request& request = task.request;
  request.sampling = read_sampling(body);
  request.min_tokens = body["min_tokens"].optional_int(0).value_or(0);
  request.ignore_eos = body["ignore_eos"].boolean_or(false);
  request.skip_special_tokens = body["skip_special_tokens"].boolean_or(true);
  request.cache_salt = body["cache_salt"].text_or("");
  return task;
}

void allow(const Cursor& body, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) body[key];
}

std::vector<std::string> read_stop(const Cursor& stop) {
  std::vector<std::string> strings;
  for (const Cursor& item : stop.is_string() ? std::vector{stop} : stop.items()) {
    if (item.text().empty() || item.text().size() > longest_stop) {
      item.refuse("must have from 1 to ", longest_stop, " bytes");
    }
    strings.push_back(item.text());
  }
  if (strings.size() > max_stops) stop.refuse("may hold at most ", max_stops, " strings");
  return strings;
}

std::vector<Token> read_tokens(const Cursor& array, const Model& model) {
  std::vector<Token> tokens;
  for (const Cursor& item : array.required().items()) {
    tokens.push_back(static_cast<Token>(item.integer(0, model.info().vocabulary - 1)));
  }
  return tokens;
}

const std::string& read_part(const Cursor& part) {
  if (part.is_string()) return part.text();
  const std::string& type = part["type"].text();
  if (type == "refusal") return part["refusal"].text();
  if (type == "text" || type.ends_with("_text")) return part["text"].text();
  unsupported(
      part, concat("it has the type ", quote(type),
                   "; this server reads text, and images in a user's message or a tool's result"));
}

std::string read_content(const Cursor& content, std::string_view separator) {
  if (content.is_string()) return content.text();
  if (content && !content.is_array()) {
    content.refuse("must be a string or an array of parts");
  }
  std::string text;
  for (const Cursor& part : content.items()) {
    if (!text.empty()) text += separator;
    text += read_part(part);
  }
  return text;
}

void add_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

std::string read_arguments(const Cursor& arguments) {
  return arguments.is_object() ? arguments.value().dump() : arguments.text_or("{}");
}

ResponseFormat read_format(const Cursor& format, const Cursor& holder) {
  if (!stands_for("response_format", format)) return {};
  const std::string& type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "text") return {};
  const Cursor schema = holder["schema"].or_else(format["schema"]);
  if (type == "json_object" && !schema) return {ResponseFormat::Kind::json_object};
  return {ResponseFormat::Kind::json_schema, schema.required().value().dump()};
}

std::string read_effort(const Cursor& effort) {
  if (!effort) return {};
  if (effort.text() == "ultra") return "max";
  if (effort.text() == "off") return "none";
  return effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
}

void read_thinking(const Cursor& thinking, Conversation& conversation, Request& request) {
  if (!thinking) return;
  conversation.think = thinking["type"].one_of({"enabled", "adaptive", "disabled"}) != "disabled";
  request.thinking_budget = thinking["budget_tokens"].optional_int(0);
}

void read_thinking_budget(const Cursor& body, Request& request) {
  if (const Cursor budget = body["thinking_token_budget"].or_else(body["thinking_budget"])) {
    request.thinking_budget = budget.optional_int(0);
  }
}

Prompt render(Conversation conversation, const Request& request, const Cursor& body,
              const Context& context, Rendering rendering) {
  const Cursor given = body["chat_template_kwargs"];
  Json arguments = given ? given.object().without_nulls() : Json::object();
  if (rendering.keep_reasoning && !given["preserve_thinking"]) {
    arguments.add("preserve_thinking", true);
  }
  const Cursor continues = body["continue_final_message"].or_else(given["continue_final_message"]);
  const Cursor opens_turn = body["add_generation_prompt"];
  if (continues.boolean_or(rendering.continues)) {
    refuse_grammar_after_prefill(request, body[rendering.messages_key]);
    conversation.continue_final_message = true;
  } else if (!opens_turn.boolean_or(true)) {
    unsupported(opens_turn, "leave it out, or give continue_final_message too");
  }
  if (!arguments.items().empty()) conversation.template_arguments = arguments.dump();
  if (const Cursor think = body["enable_thinking"].or_else(given["enable_thinking"])) {
    conversation.think = think.optional_boolean();
  }
  if (!context.options.keep_billing_line) drop_billing_line(conversation.messages);
  conversation.departures = context.options.departures;
  return context.model.prompt(conversation);
}

}  // namespace weir::server
