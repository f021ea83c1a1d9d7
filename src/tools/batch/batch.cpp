#include "weir/batch.h"

#include <algorithm>
#include <deque>
#include <future>

#include "api/model_parts.h"
#include "base/error.h"
#include "base/option_tables.h"
#include "json/parse.h"
#include "tools/batch/row_template.h"
#include "weir/decide.h"

namespace weir {
namespace {

using Kind = BatchJob::Kind;

Prompt batch_prompt(const BatchJob& job, const Model& model, std::string text) {
  if (job.kind == Kind::raw) return model.prompt(text);
  Conversation conversation = job.conversation;
  conversation.messages.push_back({"user", std::move(text)});
  return model.prompt(conversation);
}

/// A System One request that lacks only its state.
Json read_questions(std::string_view text) try {
  const Json given = json::parse(text);
  const bool is_request = given["questions"].is_object() && !given["questions"]["type"].is_string();
  return is_request ? given : Json::object({{"questions", given}});
} catch (const json::ParseError& error) {
  fail(ErrorKind::invalid_argument, "the text of the questions ", error.what());
}

DecisionRequest decision_for(Json request, Json state, const BatchJob& job) {
  request.add("state", std::move(state));
  DecisionRequest decision = read_decision_request(request.dump());
  decision.temperature = job.decision_temperature;
  return decision;
}

void take_reply(const Reply& reply, const Request& request, RowResult& result) {
  const bool is_whole = reply.finish_reason == FinishReason::stop;
  using enum ResponseFormat::Kind;
  if (const auto kind = request.response_format.kind; kind != json_schema && kind != json_object) {
    result.output = Json(reply.text).dump();
    result.is_cut = !is_whole;
  } else if (is_whole && !reply.stop_string) {
    result.output = json::parse(reply.text, {.huge_numbers = true}).dump();
  } else {
    result.error = concat("the JSON is unfinished: ",
                          is_whole ? "a stop string ended it" : "it reached the limit of tokens");
  }
}

}  // namespace

void validate(const BatchJob& job, const Model& model, const EngineOptions& options) {
  const std::string text = tools::RowTemplate(job.prompt).fill_all("?");
  if (job.kind == Kind::decide) {
    decision_prompts(model, decision_for(read_questions(job.questions), text, job), options);
  } else if (job.kind != Kind::embed) {
    Request request = job.request;
    request.prompt = batch_prompt(job, model, text);
    validate(request, model, options);
  } else if (model.info().decider || model.info().reranker) {
    api::require_writer(model.info());
  } else if (const auto size = job.embedding.dimensions) {
    dimensions_option(model.info().width).check(*size);
  }
}

std::string to_json(const RowResult& result) {
  Json line = Json::object({{"row", result.row}, {"input", Json::verbatim(result.input)}});
  result.error.empty() ? line.add("output", Json::verbatim(result.output))
                       : line.add("error", result.error);
  if (result.is_cut) line.add("finish_reason", "length");
  return line.line();
}

class Batch::State {
 public:
  State(Engine& engine, BatchJob job, std::uint64_t first_row)
      : engine_(engine), job_(std::move(job)), template_(job_.prompt), next_row_(first_row) {
    validate(job_, engine.model(), engine.info().options);
    if (job_.kind == Kind::decide) questions_ = read_questions(job_.questions);
    if (job_.kind != Kind::chat && job_.kind != Kind::raw) return;
    const auto tokens = [&](const char* text) {
      return batch_prompt(job_, engine.model(), template_.fill_all(text)).tokens;
    };
    stem_ = tokens("\x01");
    stem_.erase(std::ranges::mismatch(stem_, tokens("\x02")).in1, stem_.end());
    if (!stem_.empty()) stem_.pop_back();  // A space before the blank joins the row's first word.
  }

  ~State() {
    for (const Slot& slot : slots_) {
      if (slot.cancel) slot.cancel();
    }
  }

  std::optional<RowResult> next(const std::function<std::optional<Row>()>& source,
                                const std::function<void()>& idle) {
    // Far more than a batch, so that a slow row at the head keeps no stream idle.
    const std::size_t window = std::size_t{16} * engine_.info().options.streams;
    while (!has_ended_ && slots_.size() < window && held_bytes_ < 32 << 20) {
      std::optional<Row> row = source();
      has_ended_ = !row;
      if (row) start(std::move(*row));
    }
    if (slots_.empty()) return std::nullopt;
    for (const auto& done = slots_.front().done;
         done.valid() &&
         done.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready;) {
      if (idle) idle();
    }
    Slot slot = std::move(slots_.front());
    slots_.pop_front();
    held_bytes_ -= slot.result.input.size();
    if (slot.finish) failing_alone(slot.result, [&] { slot.finish(slot.result); });
    return std::move(slot.result);
  }

 private:
  struct Slot {
    RowResult result;
    std::future<void> done;
    std::function<void()> cancel;
    std::function<void(RowResult&)> finish;
  };

  /// A fault of the engine's is no row's, and must not be recorded as one.
  void failing_alone(RowResult& result, const auto& work) const try {
    work();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::resources || !engine_.stats().fault.empty()) throw;
    result.error = error.what();
  }

  void start(Row row) {
    held_bytes_ += row.input.size();
    Slot& slot = slots_.emplace_back(
        Slot{{.row = next_row_++, .input = std::move(row.input), .error = std::move(row.error)}});
    if (slot.result.error.empty())
      failing_alone(slot.result, [&] { submit_row(json::parse(slot.result.input), slot); });
  }

  void submit_row(const Json& row, Slot& slot) {
    const auto promise = std::make_shared<std::promise<void>>();
    const auto end = [promise](const auto&) { promise->set_value(); };
    const auto follow = [&](const auto& work, auto take) {
      slot.done = promise->get_future();
      slot.cancel = [work] { work.cancel(); };
      slot.finish = [work, take](RowResult& result) { take(work.wait(), result); };
    };
    const Model& model = engine_.model();
    if (job_.kind == Kind::decide) {
      const Json state = job_.prompt.empty() ? row : template_.fill(row);
      follow(submit(engine_, decision_for(questions_, state, job_), {end, end}),
             [](const Decision& decision, RowResult& result) {
               result.output = json::parse(to_json(decision))["answers"].dump();
             });
    } else if (job_.kind == Kind::embed) {
      EmbeddingRequest request = job_.embedding;
      request.inputs = {model.tokenize(template_.fill(row))};
      follow(embed(engine_, request, {end, end}), [](const Embeddings& all, RowResult& result) {
        result.output = Json(all.vectors.at(0)).dump();
      });
    } else {
      Request request = job_.request;
      request.prompt = batch_prompt(job_, model, template_.fill(row));
      request.reusable_tokens =
          static_cast<int>(std::ranges::mismatch(stem_, request.prompt.tokens).in1 - stem_.begin());
      follow(engine_.submit(request, {.on_reply = end, .on_failure = end}),
             [this](const Reply& reply, RowResult& result) {
               take_reply(reply, job_.request, result);
             });
    }
  }

  Engine& engine_;
  const BatchJob job_;
  const tools::RowTemplate template_;
  Json questions_;
  std::vector<Token> stem_;  ///< What every row's prompt begins with.
  std::deque<Slot> slots_;
  std::size_t held_bytes_ = 0;
  std::uint64_t next_row_;
  bool has_ended_ = false;
};

Batch::Batch(Engine& engine, BatchJob job, std::uint64_t first_row)
    : state_(std::make_unique<State>(engine, std::move(job), first_row)) {}

Batch::~Batch() = default;

std::optional<RowResult> Batch::next(const std::function<std::optional<Row>()>& source,
                                     const std::function<void()>& idle) {
  return state_->next(source, idle);
}

}  // namespace weir
