#include "cli/dialogue.h"

#include <fstream>
#include <iterator>

#include "cli/console.h"
#include "cli/input.h"
#include "cli/reply_printer.h"
#include "cli/shared_options.h"
#include "server/decoding.h"

namespace weir::cli {

Options Dialogue::options() {
  return join({
      {
          {"--system", "TEXT", "The system message",
           [this](const std::string& text) { system = text; }},
          path("--schema", "FILE", "Answer with JSON that this JSON Schema accepts", schema_file),
          flag("--think", "Reason before answering", think),
          flag("--no-think", "Answer at once", no_think),
          flag("--raw", "Continue the text, with no chat template", raw),
          stock_template_option(conversation.departures),
      },
      request_options(request),
  });
}

void Dialogue::settle() {
  if (think && no_think)
    fail(ErrorKind::invalid_argument, "--think and --no-think conflict; give one of them");
  if (raw && (system || think || no_think)) {
    fail(ErrorKind::invalid_argument,
         "--raw uses no chat template, so it takes no --system, --think or --no-think");
  }
  if (logprobs) request.logprobs = 0;
  validate(request);
  if (schema_file) {
    request.response_format = {ResponseFormat::Kind::json_schema,
                               read_small_text("--schema", *schema_file)};
    conversation.answer_schema = request.response_format.schema;
  }
  if (think || no_think) conversation.think = think;
  if (system) conversation.messages = {{.role = "system", .content = decode_message(*system)}};
}

void Dialogue::check_thinking(const Model& model) const {
  if (conversation.think != true || model.info().thinks) return;
  notice("this model cannot think before it answers, so it answers at once");
}

void Dialogue::set_system(std::string text) {
  std::vector<Message>& messages = conversation.messages;
  if (!messages.empty() && messages.front().role == "system") messages.erase(messages.begin());
  if (!text.empty()) messages.insert(messages.begin(), {"system", std::move(text)});
}

void Dialogue::attach(const Model& model, const std::string& path) {
  const Image whole = read_image(path);
  const Image scaled = model.scale(whole, image_pixels);
  if (std::int64_t{whole.width()} * whole.height() > image_pixels) {
    notice(concat(quote(path), " is scaled from ", whole.width(), " x ", whole.height(), " to ",
                  scaled.width(), " x ", scaled.height(), "; --image-pixels sets the budget"));
  }
  attached.push_back({.image = scaled, .scaled = true});
  if (!image_files || !std::filesystem::is_regular_file(path)) return;
  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  (*image_files)[scaled.digest()] = server::to_base64(std::as_bytes(std::span(bytes)));
}

Request Dialogue::request_for(const Model& model, const Message& message) const {
  Conversation whole = conversation;
  whole.messages.push_back(message);
  Request asked = request;
  asked.prompt = raw ? model.prompt(message.content) : model.prompt(whole);
  return asked;
}

Reply Dialogue::answer(Engine& engine, const Request& asked, InterruptGuard& interrupts) const {
  ReplyPrinter printer;
  Listener listener;
  if (!json) listener.on_delta = [&](const Delta& delta) { printer.add(delta); };
  Reply reply;
  try {
    reply = interrupts.wait(engine.submit(asked, listener));
  } catch (...) {
    printer.finish();
    throw;
  }
  printer.finish();

  const EngineOptions& chosen = engine.info().options;
  if (reply.finish_reason == FinishReason::length && asked.max_tokens != std::ssize(reply.tokens)) {
    notice(concat("the reply was cut off, as the context of ", chosen.context,
                  " tokens is full; raise --context, or shorten the conversation"));
  }
  if (reply.reasoning_closed == ReasoningClosed::loop)
    notice("the reasoning repeated itself, and was closed");
  if (reply.reasoning_closed == ReasoningClosed::ended)
    notice("the reasoning ended with no answer, and was closed");
  if (reply.cache_miss && reply.cache_miss->cause == CacheMiss::Cause::evicted) {
    notice(to_string(*reply.cache_miss));
  }
  if (json) {
    print(to_json(reply, logprobs).line());
  } else {
    print_logprobs(reply, engine.model());
    print_speeds(reply.timings, chosen);
  }
  return reply;
}

}  // namespace weir::cli
