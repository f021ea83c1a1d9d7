#include "cli/shared_options.h"

#include <array>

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

void set_draft(EngineOptions& options, const std::string& text) {
  if (text.empty()) fail(ErrorKind::invalid_argument, "give auto, none, mtp, lookup or a model");
  options.draft = Draft::model;
  for (const Draft named : {Draft::automatic, Draft::none, Draft::mtp, Draft::lookup}) {
    if (text == to_string(named)) options.draft = named;
  }
  options.draft_model = options.draft == Draft::model ? text : "";
}

}  // namespace

Options processor_options(Isa& isa, int& threads) {
  return {choice("--isa", "The CPU's instruction set; each gives the same bits", isa,
                 {Isa::automatic, Isa::scalar, Isa::avx2, Isa::avx512, Isa::neon}),
          count("--threads", "Worker threads", threads, 1)};
}

Options engine_options(EngineOptions& options) {
  const Options model = {
      choice("--quant", "The weights' precision; auto keeps a quantised file's, else q8 or q4",
             options.quant, {Quant::automatic, Quant::q8, Quant::q4, Quant::bf16, Quant::none}),
      choice("--kv",
             "The precision of attention's keys and values; auto is f16, or f32 at --quant none",
             options.kv, {Kv::automatic, Kv::f16, Kv::q8, Kv::f32}),
      choice("--device", "Where the model runs", options.device,
             {DeviceKind::automatic, DeviceKind::cpu, DeviceKind::cuda}),
      count("--chunk", "The most prompt tokens in one step", options.chunk, 1),
      count("--context", "The most tokens in a sequence (the model's limit, or what fits)",
            options.context, 1),
      {"--draft", "auto|none|mtp|lookup|MODEL",
       "Who guesses ahead, for speed; the text is the same. MODEL is a small model or a drafter",
       [&options](const std::string& text) { set_draft(options, text); }},
      count("--draft-tokens",
            "This many drafts in every round, up to 15, even where that is slower",
            options.draft_tokens, 1),
      {"--cache-size", "SIZE", "Memory for reusing prompts: auto, a size such as 8GiB, or 0",
       [&options](const std::string& text) {
         options.cache_size = text == "auto" ? std::nullopt : std::optional(parse_size(text));
       }},
      {"--cache-dir", "FOLDER", "Keep that cache here too, across restarts",
       [&options](const std::string& text) { options.cache_dir = text; }},
      {"--cache-dir-size", "SIZE", "The most that the folder may hold (16GiB)",
       [&options](const std::string& text) {
         options.cache_dir_size = parse_size(text);
         if (options.cache_dir_size == 0) {
           fail(ErrorKind::invalid_argument, "0 would hold nothing; leave --cache-dir out instead");
         }
       }},
      {"--cache-dir-days", "X", "Delete what is unused there for so long; 0 is never (7)",
       [&options](const std::string& text) { options.cache_dir_days = parse_number<float>(text); }},
  };
  return join({model, processor_options(options.isa, options.threads)});
}

Option stock_template_option(Departures& departures) {
  return {"--stock-template", "PART",
          "Render as the model's template does, at the cost of reuse: all, tool-turn-thinking, "
          "empty-think-block, json-literals or late-system; may be repeated",
          [&departures](const std::string& text) {
            const std::array parts = {&departures.tool_turn_thinking, &departures.empty_think_block,
                                      &departures.json_literals, &departures.late_system};
            const std::size_t part = parse_choice(text, {"tool-turn-thinking", "empty-think-block",
                                                         "json-literals", "late-system", "all"});
            if (part < parts.size()) {
              *parts[part] = false;
            } else {
              departures = Departures::none();
            }
          }};
}

Options request_options(Request& request) {
  Sampling& sampling = request.sampling;
  return {
      number("--max-tokens", "End the reply after this many tokens", request.max_tokens),
      count("--min-tokens", "Let nothing end it sooner than this", request.min_tokens, 0),
      {"--stop", "TEXT", "End the answer before this text; may be repeated",
       [&request](const std::string& text) { request.stop.push_back(text); }},
      flag("--ignore-eos", "Go on past the model's end tokens", request.ignore_eos),
      number("--temperature", "0 is greedy; sampling defaults are the model's own",
             sampling.temperature),
      number("--top-k", "Keep the N likeliest tokens; 0 keeps all", sampling.top_k),
      number("--top-p", "Keep the likeliest tokens up to this mass", sampling.top_p),
      number("--min-p", "Drop tokens below this share of the likeliest", sampling.min_p),
      number("--presence-penalty", "Subtracted once from each token of the reply",
             sampling.presence_penalty),
      number("--frequency-penalty", "Subtracted for each use of a token in the reply",
             sampling.frequency_penalty),
      number("--repetition-penalty", "Scales tokens of the prompt and reply; 1 is none",
             sampling.repetition_penalty),
      {"--logit-bias", "ID=X", "Add X to a token's logit; may be repeated",
       [&sampling](const std::string& text) { add_bias(sampling, text); }},
      number("--seed", "The same seed gives the same reply", sampling.seed),
  };
}

}  // namespace weir::cli
