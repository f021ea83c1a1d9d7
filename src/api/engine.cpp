#include "weir/engine.h"

#include "api/engine_parts.h"
#include "api/generation.h"
#include "api/job.h"
#include "api/model_parts.h"
#include "api/pending.h"
#include "api/verify.h"
#include "base/error.h"
#include "chat/answer_grammar.h"
#include "engine/cache/folder.h"
#include "ops/timed_device.h"

namespace weir {
namespace {

struct LogitsSink final : engine::Sink {
  void on_logits(std::span<const float> logits) override { receive(logits); }
  void on_finish(const engine::Outcome& outcome) override { result.resolve(outcome); }
  void on_failure(std::exception_ptr failure) noexcept override { result.reject(failure); }

  std::function<void(std::span<const float>)> receive;
  api::Pending<engine::Outcome> result;
};

/// The user hears what the plan holds, and of a folder or a file that will not do, before
/// waiting for the weights.
api::Setup adopt(api::Setup setup, const Observer& observer) {
  for (const std::string& notice : setup.info.notices) notify(observer, notice);
  const engine::Settings& settings = setup.allotment.target.settings;
  if (settings.cache_bytes > 0 && !settings.cache_dir.empty()) {
    engine::Folder::prepare(settings.cache_dir);
  }
  setup.device->claim(setup.claim);
  api::verify_decider(setup.model, setup.info.options.threads, observer);
  return setup;
}

}  // namespace

Engine::Parts::Parts(const Model& opened, const EngineOptions& options, const Observer& observer)
    : setup(adopt(api::Setup::with_downloads(opened, options, observer), observer)),
      decoder(*parts_of(setup.model).checkpoint, *setup.device, setup.precision,
              setup.allotment.target.capacity, observer),
      worker(decoder, setup.allotment.target.settings, setup.load_drafter(decoder, observer)) {}

Engine::Engine(const Model& model, const EngineOptions& options, const Observer& observer)
    : parts_(std::make_unique<Parts>(model, options, observer)) {}

Engine::~Engine() = default;
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;

const Model& Engine::model() const { return parts_->setup.model; }
const EngineInfo& Engine::info() const { return parts_->setup.info; }

EngineStats Engine::stats() const {
  EngineStats stats = parts_->worker.stats();
  try {
    parts_->setup.check_files();
  } catch (const Error& error) {
    stats.fault = error.what();
  }
  return stats;
}

struct PreparedRequest::State {
  const Engine::Parts* engine;
  api::Compiled compiled;
};

std::span<const std::string> PreparedRequest::unenforced() const {
  const auto& grammar = state_->compiled.grammar;
  return grammar ? grammar->unenforced : std::span<const std::string>();
}

PreparedRequest Engine::prepare(Request request) const {
  return PreparedRequest(std::make_shared<PreparedRequest::State>(PreparedRequest::State{
      parts_.get(), api::compile(std::move(request), model(), info().options)}));
}

Generation Engine::submit(const PreparedRequest& request, Listener listener, int choice) {
  if (request.state_->engine != parts_.get()) {
    fail(ErrorKind::invalid_argument, "another engine prepared this request; prepare it again");
  }
  const api::Compiled& compiled = request.state_->compiled;
  engine::Job job =
      api::make_job({request.state_, &compiled}, choice, model(), info().options.context);
  const auto state =
      std::make_shared<Generation::State>(model(), compiled.request, std::move(listener));
  job.sink = state;
  parts_->worker.submit(std::move(job));
  return Generation(state);
}

std::vector<OperationTime> Engine::profile() const {
  const auto* timed = dynamic_cast<const ops::TimedDevice*>(parts_->setup.device.get());
  return timed ? timed->times() : std::vector<OperationTime>();
}

void Engine::logits(std::span<const Token> tokens, int first,
                    const std::function<void(std::span<const float>)>& receive) {
  const Request request{.prompt = {{tokens.begin(), tokens.end()}}, .max_tokens = 0};
  validate(request, model(), info().options);
  if (first < 1 || first > std::ssize(tokens)) {
    fail(ErrorKind::invalid_argument, "the first token to predict must be from 1 to ",
         tokens.size(), ", not ", first);
  }
  const auto sink = std::make_shared<LogitsSink>();
  sink->receive = receive;
  parts_->worker.submit(
      {.prompt = request.prompt.tokens, .goal = engine::Logits{first}, .sink = sink});
  sink->result.wait();
}

const char* version() { return WEIR_VERSION; }

}  // namespace weir
