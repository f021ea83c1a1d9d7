#include "weir/batch.h"

#include <algorithm>

#include "base/hash.h"
#include "base/hex.h"
#include "cli/batch_output.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/decisions.h"
#include "cli/dialogue.h"
#include "cli/input.h"
#include "cli/open_options.h"
#include "cli/shared_options.h"

namespace weir::cli {
namespace {

constexpr int batch_streams = 32;

std::string text_digest(std::string_view text) {
  return to_hex(hash({}, std::as_bytes(std::span(text)))[0], 16);
}

class BatchCommand final : public Command {
 public:
  Options options() override {
    Option out = path("--out", "FILE",
                      "For the results: JSON Lines, or CSV if it ends so; - prints them", out_);
    return join({
        {model_argument(model_name_),
         positional("FILE", Option::Kind::path, "The rows: CSV, TSV, JSON Lines or text", file_),
         out,
         {"--prompt", "TEXT", "With a {column}, or {line} for text, in place of each row's cell",
          [this](const std::string& text) {
            if (text.empty()) fail(ErrorKind::invalid_argument, "it is empty; give a prompt");
            job_.prompt = decode_message(text);
          }},
         flag("--embed", "Give each row's vector", embeds_),
         number("--dimensions", "Keep only so many of a vector's numbers",
                job_.embedding.dimensions),
         path("--questions", "FILE", "Answer these typed questions about each row",
              questions_file_),
         decision_temperature_option(job_.decision_temperature),
         count("--streams", "Rows that run at once (32, or what fits)", options_.streams, 1),
         lora_option(open_),
         yarn_option(open_)},
        recording(dialogue_.options()),
        engine_options(options_),
    });
  }

  void run() override {
    settle_job();
    RowFile rows(file_, job_.prompt, console_observer());
    if (job_.prompt.empty() && !questions_file_ && rows.columns().size() > 1) {
      fail(ErrorKind::invalid_argument, quote(file_), " has ", rows.columns().size(),
           " columns; say which are wanted, as in --prompt ",
           quote(concat('{', rows.columns().front(), '}')));
    }
    const Model model = Model::open(model_name_, console_observer(), open_);
    validate(job_, model, options_);
    dialogue_.check_thinking(model);
    download(model, options_, console_observer());
    const EngineInfo planned = plan_streams(model);
    BatchOutput output(*out_, rows.columns(), identity(rows, model, planned.options));
    if (output.rows() > 0)
      inform(
          concat(quote(*out_), " has ", output.rows(), " of the ", rows.size(), " rows already"));
    if (output.rows() < rows.size()) {
      // Only the rows in flight and the prompt's start are worth keeping.
      const std::uint64_t enough = 2 * (planned.options.streams + 1) * planned.state_bytes +
                                   16384 * planned.kv_bytes_per_token;
      options_.cache_size =
          options_.cache_size.value_or(std::min(enough, planned.options.cache_size.value_or(0)));
      Engine engine = load_engine(model, options_);
      work(engine, rows, output);
    }
    if (output.failures() > 0) {
      fail(ErrorKind::resources, output.failures(), " of ", rows.size(),
           " rows failed; each has its `error` in the results");
    }
  }

 private:
  /// The same options, which also note what they are given.
  Options recording(Options options) {
    for (Option& option : options) {
      option.take = [this, name = option.name, take = option.take](const std::string& value) {
        take(value);
        settings_.push_back(name == "--schema" ? Json::array({name}) : Json::array({name, value}));
      };
    }
    return options;
  }

  void settle_job() {
    const auto refuse = [](const auto&... parts) { fail(ErrorKind::invalid_argument, parts...); };
    if (!out_) refuse("--out is required; name a file for the results");
    if (embeds_ && questions_file_) refuse("--embed and --questions conflict; give one of them");
    if ((embeds_ || questions_file_) && !settings_.empty()) {
      refuse(settings_.front().items().front().text(), " is for replies, and ",
             embeds_ ? "--embed" : "--questions", " generates none; leave it out");
    }
    if (job_.embedding.dimensions && !embeds_) refuse("--dimensions goes with --embed");
    if (job_.decision_temperature && !questions_file_)
      refuse("--decision-temperature goes with --questions");
    dialogue_.settle();
    using enum BatchJob::Kind;
    job_.kind = embeds_ ? embed : questions_file_ ? decide : dialogue_.raw ? raw : chat;
    job_.conversation = dialogue_.conversation;
    job_.request = dialogue_.request;
    if (questions_file_) job_.questions = read_small_text("--questions", *questions_file_);
    if ((embeds_ || questions_file_) && options_.draft == Draft::automatic)
      options_.draft = Draft::none;
  }

  /// Nobody waits for one row, so more run at once than in a server, if that gives nothing up.
  EngineInfo plan_streams(const Model& model) {
    EngineInfo usual = plan(model, options_);
    if (options_.streams > 0 || usual.options.streams >= batch_streams) return usual;
    EngineOptions wider = options_;
    wider.streams = batch_streams;
    try {
      if (EngineInfo planned = plan(model, wider); planned.notices == usual.notices) {
        options_ = wider;
        return planned;
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::resources) throw;
    }
    return usual;
  }

  /// All that the results depend on.
  Json identity(const RowFile& rows, const Model& model, const EngineOptions& chosen) const {
    const Json settings =
        Json::array({settings_, embeds_, job_.embedding.dimensions, job_.decision_temperature});
    return Json::object(
        {{"input", to_hex(rows.digest(), 16)},
         {"prompt", text_digest(job_.prompt)},
         {"schema", text_digest(job_.request.response_format.schema)},
         {"set of questions", text_digest(job_.questions)},
         {"set of options", text_digest(settings.dump())},
         {"model", concat(to_hex(model.digest(), 16), ' ', open_.yarn)},
         {"precision", concat(to_string(chosen.quant), ' ', to_string(chosen.kv))}});
  }

  void work(Engine& engine, RowFile& rows, BatchOutput& output) const {
    for (std::uint64_t i = 0; i < output.rows(); ++i) rows.next();
    const Observer observer = console_observer();
    const auto show_progress = [&] {
      if (observer.progress) observer.progress(rows_task, output.rows(), rows.size());
    };
    const auto began = std::chrono::steady_clock::now();
    const std::uint64_t before = output.rows();
    std::uint64_t cut = 0;
    Batch batch(engine, job_, before + 1);
    for (; const auto result = batch.next([&] { return rows.next(); }, show_progress);
         show_progress()) {
      output.write(*result);
      cut += result->is_cut;
    }
    const auto took =
        std::chrono::round<std::chrono::milliseconds>(std::chrono::steady_clock::now() - began);
    const EngineStats stats = engine.stats();
    inform(concat(output.rows() - before, " rows in ", static_cast<double>(took.count()) / 1000,
                  " s; prompt ", stats.prompt_tokens, " tokens (", stats.cache_hits,
                  " reused); replies ", stats.generated_tokens));
    if (cut > 0)
      notice(
          concat(cut, " of the replies were cut off, at --max-tokens or the end of the context"));
  }

  std::string model_name_;
  std::string file_;
  std::optional<std::string> out_;
  std::optional<std::string> questions_file_;
  bool embeds_ = false;
  std::vector<Json> settings_;
  Dialogue dialogue_;
  BatchJob job_;
  OpenOptions open_;
  EngineOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_batch() { return std::make_unique<BatchCommand>(); }

}  // namespace weir::cli
