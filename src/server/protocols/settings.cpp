// Sampling, and the settings that llama.cpp and vLLM have added to the protocols.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/option_tables.h"
#include "base/salt.h"
#include "json/parse.h"
#include "server/protocols/reading.h"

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

constexpr std::string_view use_format = "use a JSON schema or a regular expression";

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
    Foreign{"guided_grammar", {}, use_format},
    Foreign{"include_stop_str_in_output", 0},
    Foreign{"length_penalty", 1},
    Foreign{"logits_processors"},
    Foreign{"lora"},
    Foreign{"lora_path"},
    Foreign{"mirostat", 0},
    Foreign{"moderation"},
    Foreign{"prompt_embeds"},
    Foreign{"prompt_logprobs", {}, "use echo with logprobs on /v1/completions"},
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
  if (field.is_array()) {  // llama.cpp's pairs, in which false is a ban.
    for (const Cursor& item : field.items()) {
      const std::vector<Cursor> pair = item.required().items();
      if (pair.size() != 2) item.refuse("must be a token id and a number");
      const bool is_ban = pair[1].value().is_boolean() && !pair[1].boolean();
      biases[static_cast<Token>(pair[0].integer(0, INT_MAX))] =
          is_ban ? -INFINITY : read_float(pair[1].required()).value_or(0);
    }
    return biases;
  }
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
  sampling.repetition_penalty = read_float(
      stands_for("repetition_penalty", either(body["repetition_penalty"], body["repeat_penalty"])));
  if (sampling.top_k == -1) sampling.top_k = 0;
  // Clients send a top_p of 0 to keep only the likeliest token.
  if (sampling.top_p == 0) sampling.top_p = std::numeric_limits<float>::min();
  return sampling;
}

/// Anthropic's name for a user. Claude Code adds its session to that, which would cost it the
/// cache.
std::string read_user_id(const Cursor& body) {
  const std::string& id = body["metadata"].value()["user_id"].text();
  const Json parts = json::try_parse(id).value_or(Json());
  if (!parts.find("session_id")) return id.substr(0, id.find("_session_"));
  return Json::array({parts["device_id"], parts["account_uuid"]}).dump();
}

}  // namespace

std::string read_salt(const Cursor& body) {
  std::string salt = narrow_salt(body["cache_salt"].text_or(""), "user_id", read_user_id(body));
  for (const std::string_view key : user_fields)
    salt = narrow_salt(salt, key, body[key].text_or(""));
  return salt;
}

std::optional<KeepAlive> read_keep_alive(const Cursor& field) {
  if (!field) return std::nullopt;
  const std::optional<KeepAlive> time = parse_keep_alive(field.value().text());
  if (!time) field.refuse("must be a number of seconds, or a duration such as '10m'");
  return time;
}

void apply_defaults(const Defaults& defaults, Request& request) {
  for_each_sampling_option([&](const OptionInfo&, auto member) {
    if (!(request.sampling.*member)) request.sampling.*member = defaults.sampling.*member;
  });
  if (!request.sampling.seed) request.sampling.seed = defaults.sampling.seed;
  if (!request.thinking_budget) request.thinking_budget = defaults.thinking_budget;
  if (!request.max_tokens && defaults.max_tokens)
    request.max_tokens = std::max(*defaults.max_tokens, request.min_tokens);
}

Task read_settings(const Cursor& body, const Context& context) {
  for (const auto& [key, neutral, way_out] : foreign_settings) {
    if (!asks_for_nothing(body[key], neutral)) unsupported(body[key], way_out);
  }
  for (const auto& [key, neutral] : router_settings) {
    if (!asks_for_nothing(body[key], neutral)) pass_over(body[key]);
  }
  allow(body, {"model", "store", "service_tier", "prompt_cache_key", "prompt_cache_options",
               "prompt_cache_retention"});
  Task task;
  task.stream = body["stream"].boolean_or(false);
  Request& request = task.request;
  request.sampling = read_sampling(body);
  request.min_tokens = body["min_tokens"].optional_int(0).value_or(0);
  request.ignore_eos = body["ignore_eos"].boolean_or(false);
  request.skip_special_tokens = body["skip_special_tokens"].boolean_or(true);
  request.cache_salt = read_salt(body);
  if (const Cursor ids = body["stop_token_ids"]) {
    request.stop_tokens = read_tokens(ids, context.model);
    if (request.stop_tokens.size() > max_stops) ids.refuse("may hold at most ", max_stops, " ids");
  }
  return task;
}

std::vector<std::string> read_stop(const Cursor& stop) {
  std::vector<std::string> strings;
  for (const Cursor& item : stop.is_string() ? std::vector{stop} : stop.items()) {
    if (item.text().size() > longest_stop) item.refuse("may have at most ", longest_stop, " bytes");
    if (!item.text().empty()) strings.push_back(item.text());
  }
  if (strings.size() > max_stops) stop.refuse("may hold at most ", max_stops, " strings");
  return strings;
}

std::optional<int> read_limit(const Cursor& limit, int least) {
  return limit.value().is_number() && limit.number() == -1 ? std::nullopt
                                                           : limit.optional_int(least);
}

}  // namespace weir::server
