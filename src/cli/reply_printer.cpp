#include "cli/reply_printer.h"

#include <fmt/format.h>

#include "base/format.h"
#include "base/reply_fields.h"

namespace weir::cli {
namespace {

std::string counted(int number, std::string_view noun) {
  return concat(number, ' ', noun, number == 1 ? "" : "s");
}

Json to_json(const Timings& timings) {
  Json members = Json::object();
  for_each_field(timings, [&](const char* name, auto value) { members.add(name, value); });
  return members;
}

}  // namespace

void ReplyPrinter::add(const Delta& delta) {
  if (!delta.reasoning.empty() && !(is_quiet && reasoning_stream_ == Stream::error)) {
    part_ = Part::reasoning;
    print_text(reasoning_stream_, delta.reasoning, Style::dim);
    line_is_open_ = !delta.reasoning.ends_with('\n');
  }
  if (!delta.text.empty()) {
    if (part_ == Part::reasoning) print_text(reasoning_stream_, line_is_open_ ? "\n\n" : "\n");
    part_ = Part::answer;
    line_is_open_ = false;  // Should the write fail, `finish` has nothing to try.
    print_text(Stream::output, delta.text);
    line_is_open_ = !delta.text.ends_with('\n');
  }
}

void ReplyPrinter::finish() {
  if (line_is_open_) print_text(part_ == Part::answer ? Stream::output : reasoning_stream_, "\n");
  line_is_open_ = false;
}

Json to_json(const Reply& reply, bool with_logprobs) {
  Json members = Json::object({
      {"text", reply.text},
      {"reasoning", reply.reasoning},
      {"tokens", reply.tokens},
      {"finish_reason", name_of(reply.finish_reason)},
      {"timings", to_json(reply.timings)},
  });
  if (reply.reasoning_closed) members.add("reasoning_closed", name_of(*reply.reasoning_closed));
  if (with_logprobs) {
    std::vector<float> logprobs;
    logprobs.reserve(reply.logprobs.size());
    for (const ScoredToken& scored : reply.logprobs) logprobs.push_back(scored.logprob);
    members.add("logprobs", logprobs);
  }
  return members;
}

void print_logprobs(const Reply& reply, const Model& model) {
  for (const ScoredToken& scored : reply.logprobs) {
    const Json text = model.detokenize(std::span(&scored.token, 1));
    print(concat(scored.token, '\t', scored.logprob, '\t', text.line()));
  }
}

void print_speeds(const Timings& timings, const EngineOptions& options) {
  if (is_quiet) return;
  std::string line = "prompt " + counted(timings.prompt_n + timings.cache_n, "token");
  if (timings.cache_n > 0) line += concat(" (", timings.cache_n, " reused)");
  line += fmt::format(", {:.0f} tok/s; reply {}", timings.prompt_per_second,
                      counted(timings.predicted_n, "token"));
  if (timings.predicted_n > 1) line += fmt::format(", {:.1f} tok/s", timings.predicted_per_second);
  print_text(Stream::error, concat(line, "; ", describe(options)), Style::dim);
  print_text(Stream::error, "\n");
}

std::string describe(const EngineOptions& options) {
  const std::string quant(to_string(options.quant));
  if (options.device != DeviceKind::cpu) return concat(quant, ", ", to_string(options.device));
  return concat(quant, ", ", to_string(options.isa), ", ", counted(options.threads, "thread"));
}

}  // namespace weir::cli
