// llama.cpp's /infill, which its editor plugins call.

#include <map>

#include "server/protocols/choice_writer.h"
#include "server/protocols/reading.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

/// One choice's text, up to where an editor wants no more of it.
struct Filling {
  /// A line that is indented by less than `least_indent` ends it, as does any line once it is late.
  void add(std::string_view more, int least_indent, bool is_late) {
    for (const char letter : more) {
      const bool is_blank = letter == ' ' || letter == '\t';
      is_cut |= indent && !is_blank && *indent < least_indent;
      if (is_cut) return;
      text += letter;
      indent = letter == '\n' ? 0 : indent && is_blank ? std::optional(*indent + 1) : std::nullopt;
      is_cut = is_late && letter == '\n';
    }
  }

  std::string text;
  std::size_t sent = 0;
  std::optional<int> indent;  ///< Of a new line, so far. Unset once it has anything else.
  bool is_cut = false;
  std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();
};

class InfillWriter final : public Writer {
 public:
  InfillWriter(const Cursor& body, const Context& context)
      : model_(context.name),
        least_indent_(body["n_indent"].optional_int(0).value_or(0)),
        patience_(body["t_max_predict_ms"].optional_int(-1).value_or(0)) {
    for (const Cursor& field : body["response_fields"].items()) fields_.push_back(field.text());
    if (fields_.size() > 64) body["response_fields"].refuse("may name at most 64 fields");
  }

  bool watches() const override { return true; }

  bool wants_more(int choice, const Delta& delta) override {
    Filling& filling = fillings_[choice];
    filling.add(
        delta.text, least_indent_,
        patience_.count() > 0 && std::chrono::steady_clock::now() - filling.began > patience_);
    return !filling.is_cut;
  }

  Json whole(std::span<const Reply> replies) override {
    Json all = Json::array();
    for (int i = 0; i < std::ssize(replies); ++i) all.push(result(i, replies[i]));
    return replies.size() == 1 ? all.items().front() : all;
  }

  void delta(int choice, const Delta& delta) override {
    const std::string text = take_unsent(choice);
    if (text.empty() && fillings_[choice].is_cut) return;
    send_data(Json::object(
                  {{"index", choice}, {"content", text}, {"tokens", delta.tokens}, {"stop", false}})
                  .dump());
  }

  void finish(int choice, const Reply& reply) override { send_data(result(choice, reply).dump()); }
  void end(std::span<const Reply>) override {}
  void fail(const ApiError& error) override { send_data(error.body(Dialect::openai).dump()); }
  void keep_alive() override { send_comment("keep-alive"); }

  ApiError overflow(int prompt_tokens, int max) const override {
    return {400, "context_length_exceeded",
            concat("the request (", prompt_tokens, " tokens) exceeds the available context size (",
                   max, " tokens); send less of the file, or fewer extra files"),
            "input_prefix"};
  }

 private:
  std::string take_unsent(int choice) {
    Filling& filling = fillings_[choice];
    return filling.text.substr(std::exchange(filling.sent, filling.text.size()));
  }

  Json result(int choice, const Reply& reply) {
    const bool is_limit = fillings_[choice].is_cut || reply.finish_reason != FinishReason::stop;
    const int prompt = reply.timings.cache_n + reply.timings.prompt_n;
    Json all = Json::object({
        {"index", choice},
        {"content", take_unsent(choice)},
        {"tokens", Json::array()},
        {"stop", true},
        {"model", model_},
        {"stop_type", is_limit            ? "limit"
                      : reply.stop_string ? "word"
                                          : "eos"},
        {"stopping_word", is_limit ? "" : reply.stop_string.value_or("")},
        {"tokens_predicted", reply.tokens.size()},
        {"tokens_evaluated", prompt},
        {"tokens_cached", prompt + reply.tokens.size()},
        {"truncated", false},
        {"timings", timings_json(reply)},
    });
    if (fields_.empty()) return all;
    Json chosen = Json::object();
    for (const std::string& path : fields_) {
      const std::size_t slash = path.find('/');
      const Json& outer = all[path.substr(0, slash)];
      const Json& value = slash == path.npos ? outer : outer[path.substr(slash + 1)];
      if (!value.is_null()) chosen.add(path, value);
    }
    return chosen;
  }

  std::string model_;
  int least_indent_;
  std::chrono::milliseconds patience_;
  std::vector<std::string> fields_;  ///< The only ones that are wanted, such as "timings/prompt_n".
  std::map<int, Filling> fillings_;
};

}  // namespace

Task translate_infill(const Cursor& body, const Context& context) {
  Task task = read_settings(body, context);
  allow(body, {"id_slot", "cache_prompt"});  // The cache changes no answer.
  task.request.max_tokens = read_limit(either(body["n_predict"], body["max_tokens"]), 0);
  task.request.stop = read_stop(body["stop"]);
  task.request.response_format =
      read_format(body, body["response_format"], body["response_format"]["json_schema"]);
  task.n = either(body["n_cmpl"], body["n"]).optional_int(1, ChoiceWriter::max_choices).value_or(1);

  std::vector<Infill::File> files;
  for (const Cursor& file : body["input_extra"].items()) {
    files.push_back({file["filename"].text_or("tmp"), file["text"].text()});
  }
  task.prompts.push_back(
      context.model.infill({body["input_prefix"].text() + body["prompt"].text_or(""),
                            body["input_suffix"].text(), std::move(files)}));
  task.writer = std::make_unique<InfillWriter>(body, context);
  return task;
}

}  // namespace weir::server
