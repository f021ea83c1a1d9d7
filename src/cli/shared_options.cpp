#include "cli/shared_options.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/error.h"

namespace weir::cli {
namespace {

void add_bias(Sampling& sampling, std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == text.npos) {
    fail(ErrorKind::invalid_argument, quote(text), " is not of the form ID=X, such as 42=-1.5");
  }
  const Token token = parse_number<Token>(text.substr(0, equals));
  sampling.logit_bias[token] = parse_number<float>(text.substr(equals + 1));
}

std::string flag_name(const OptionInfo& info) {
  std::string name = concat("--", info.name);
  std::ranges::replace(name, '_', '-');
  return name;
}

/// --draft also takes a model, so it sets two members.
Option draft_option(const OptionInfo& info, EngineOptions& options) {
  const auto named = spellings(Draft()).first(static_cast<std::size_t>(Draft::model));
  const auto take = [&options, named](const std::string& text) {
    if (text.empty()) fail(ErrorKind::invalid_argument, "give auto, none, mtp, lookup or a model");
    options.draft = static_cast<Draft>(std::ranges::find(named, text) - named.begin());
    options.draft_model = options.draft == Draft::model ? text : "";
  };
  return {flag_name(info),     "auto|none|mtp|lookup|MODEL", info.help, take,
          Option::Kind::model, {named.begin(), named.end()}};
}

// The option for a row of the engine's table, by the type of its member.

template <class T>
Option table_option(const OptionInfo& info, T& target) {
  if constexpr (std::is_enum_v<T>) {
    const auto words = spellings(target);
    return choice(flag_name(info), info.help, {words.begin(), words.end()},
                  [&target](std::size_t index) { target = static_cast<T>(index); });
  } else {
    return number_as<T>(flag_name(info), info.help, target, info.range);
  }
}

Option table_option(const OptionInfo& info, std::string& folder) {
  return path(flag_name(info), "FOLDER", info.help, folder);
}

Option table_option(const OptionInfo& info, std::uint64_t& size) {
  return {flag_name(info), "SIZE", info.help, [&size](const std::string& text) {
            size = parse_size(text);
            if (size == 0) fail(ErrorKind::invalid_argument, "0 would hold nothing; give more");
          }};
}

Option table_option(const OptionInfo& info, std::optional<std::uint64_t>& size) {
  return {flag_name(info), "SIZE", info.help, [&size](const std::string& text) {
            size = text == "auto" ? std::nullopt : std::optional(parse_size(text));
          }};
}

}  // namespace

Options engine_options(EngineOptions& options) {
  Options all;
  for_each_engine_option([&]<class T>(const OptionInfo& info, T EngineOptions::*member) {
    if constexpr (std::is_same_v<T, Draft>) {
      all.push_back(draft_option(info, options));
    } else if (info.help) {
      all.push_back(table_option(info, options.*member));
    }
  });
  return all;
}

Options processor_options(Isa& isa, int& threads) {
  Options both;
  for_each_engine_option([&](const OptionInfo& info, auto) {
    const std::string_view name = info.name;
    if (name == "isa") both.push_back(table_option(info, isa));
    if (name == "threads") both.push_back(table_option(info, threads));
  });
  return both;
}

Option stock_template_option(Departures& departures) {
  Option option = choice(
      "--stock-template",
      "Render as the model's template does, at the cost of reuse: all, tool-turn-thinking, "
      "empty-think-block, json-literals or late-system; may be repeated",
      {"tool-turn-thinking", "empty-think-block", "json-literals", "late-system", "all"},
      [&departures](std::size_t part) {
        const std::array parts = {&departures.tool_turn_thinking, &departures.empty_think_block,
                                  &departures.json_literals, &departures.late_system};
        if (part < parts.size()) {
          *parts[part] = false;
        } else {
          departures = Departures::none();
        }
      });
  option.value_name = "PART";
  return option;
}

Options sampling_options(Sampling& sampling) {
  Options all;
  for_each_sampling_option([&](const OptionInfo& info, auto member) {
    all.push_back(number(flag_name(info), info.help, sampling.*member, info.range));
  });
  all.push_back(number("--seed", "The same seed gives the same reply", sampling.seed));
  return all;
}

Options request_options(Request& request) {
  return join({
      {
          number("--max-tokens", "End the reply after this many tokens", request.max_tokens),
          count("--min-tokens", "Let nothing end it sooner than this", request.min_tokens, 0),
          {"--stop", "TEXT", "End the answer before this text; may be repeated",
           [&request](const std::string& text) { request.stop.push_back(text); }},
          flag("--ignore-eos", "Go on past the model's end tokens", request.ignore_eos),
      },
      sampling_options(request.sampling),
      {{"--logit-bias", "ID=X", "Add X to a token's logit; may be repeated",
        [&request](const std::string& text) { add_bias(request.sampling, text); }}},
  });
}

}  // namespace weir::cli
