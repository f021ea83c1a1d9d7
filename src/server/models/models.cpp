#include "server/models/models.h"

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/error.h"
#include "os/system.h"
#include "server/api_error.h"
#include "server/protocols/writing.h"
#include "weir/decide.h"
#include "weir/embed.h"
#include "weir/rerank.h"

namespace weir::server {
namespace {

/// Touches every weight, and shows that the model runs, before a client is told so.
std::unique_ptr<Engine> load_warm(const Model& model, const EngineOptions& options,
                                  const Observer& observer) {
  auto engine = std::make_unique<Engine>(model, options, observer);
  const std::string salt = "warm-up " + random_id();
  if (model.info().decider) {
    submit(*engine, {.questions = {Question()}, .cache_salt = salt}).wait();
  } else if (model.info().embedder) {
    embed(*engine, {.inputs = {{0}}}).wait();
  } else if (model.info().reranker) {
    rerank(*engine, {.documents = {""}, .cache_salt = salt}).wait();
  } else {
    engine->generate(
        {.prompt = {.tokens = {0}}, .max_tokens = 2, .ignore_eos = true, .cache_salt = salt});
  }
  return engine;
}

bool is_made_for(Use use, const ModelInfo& model) {
  // Qwen3-Reranker's own files are a chat model's.
  const bool ranks = model.reranker || lower_case(model.name).find("rerank") != std::string::npos;
  switch (use) {
    case Use::writing: return model.writes() && !ranks && model.vocabulary > 0;
    case Use::deciding: return model.decider;
    case Use::infill: return model.writes() && !ranks && model.infills;
    case Use::embedding: return model.embedder;
    case Use::ranking: return ranks;
  }
  return false;
}

/// What tells one name from another.
std::string name_key(std::string_view name) {
  constexpr std::string_view tag = ":latest";
  std::string key = lower_case(name);
  if (key.ends_with(tag)) key.resize(key.size() - tag.size());
  return key;
}

void refuse_namesakes(const std::vector<ModelSpec>& specs) {
  std::set<std::string> keys;
  for (const ModelSpec& spec : specs) {
    for (const std::string& name : spec.names()) {
      if (keys.insert(name_key(name)).second) continue;
      fail(ErrorKind::invalid_argument, "two models are called ", quote(name),
           "; give each name once");
    }
  }
}

}  // namespace

Models::Models(prometheus::Registry& registry, Log warn, Log inform)
    : registry_(registry),
      log_(std::move(warn)),
      inform_(std::move(inform)),
      residence_(std::bind_front(&Models::open, this), std::bind_front(&Models::log, this)) {}

void Models::log(const ModelSpec& spec, std::string_view line, bool is_warning) const {
  (is_warning ? log_ : inform_)(are_several_ ? concat(spec.id, ": ", line) : line);
}

void Models::start(std::vector<ModelSpec> specs, std::uint64_t memory, const Observer& observer) {
  refuse_namesakes(specs);
  are_several_ = specs.size() > 1;
  if (memory > 0) memory_ = memory;
  if (are_several_) {
    start_several(std::move(specs), observer);
  } else {
    if (specs.front().engine.memory == 0) specs.front().engine.memory = memory;
    start_one(std::move(specs.front()), observer);
  }
  for (ServedModel& model : all()) {
    for (const std::string& name : model.spec.names()) by_name_[name_key(name)] = &model;
    streams_ += std::max(residence_.card(model)->plan.options.streams, 1);
  }
  residence_.start();
}

void Models::start_one(ModelSpec spec, const Observer& observer) {
  Card card;
  const auto record = [&](std::string_view notice) {
    log_(notice);
    card.notices.emplace_back(notice);
  };
  const Observer recorder{record, observer.progress};
  const Model model = spec.source.empty() ? Model::open_default(recorder, spec.open)
                                          : Model::open(spec.source, recorder, spec.open);
  if (spec.source.empty()) spec.id = spec.source = model.info().name;
  std::unique_ptr<Engine> engine = load_warm(model, spec.engine, {log_, observer.progress});
  card.model = engine->model().info();
  card.plan = engine->info();
  std::ranges::copy(card.plan.notices, std::back_inserter(card.notices));
  request_bytes_ = card.plan.request_bytes;
  ready_line_ = weir::ready_line(card.plan);
  residence_.add(std::move(spec), registry_, std::move(card), std::move(engine));
}

void Models::start_several(std::vector<ModelSpec> specs, const Observer& observer) {
  host_bytes_ = std::min(system::available_memory(), memory_);
  request_bytes_ = std::clamp<std::uint64_t>(host_bytes_ / 16, 32 << 20, std::uint64_t{2} << 30);

  std::vector<std::optional<Card>> cards(specs.size());
  std::map<DeviceKind, std::vector<Demand>> demands;
  std::exception_ptr first_failure;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    ModelSpec& spec = specs[i];
    spec.engine.shared = true;
    const Observer named{[&](std::string_view line) { log(spec, line); }, observer.progress};
    try {
      const Model model = Model::open(spec.source, named, spec.open);
      if (!spec.open.offline) download(model, spec.engine, named);
      const Card& card = cards[i].emplace(Card{model.info(), plan(model, spec.engine)});
      demands[card.plan.options.device].emplace_back(card.model, spec.engine, card.plan);
    } catch (const Error& error) {
      log(spec, concat(spec.is_optional ? "left out: " : "cannot be loaded: ", error.what()));
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  system::trim_heaps();
  if (demands.empty()) std::rethrow_exception(first_failure);

  for (std::size_t i = 0; i < specs.size(); ++i) {
    Card card = std::move(cards[i]).value_or(Card{{.name = specs[i].source}});
    if (cards[i]) {
      const Share share = shares_on(card.plan, demands[card.plan.options.device])
                              .of({card.model, specs[i].engine, card.plan});
      card.plan.options.memory = share.bytes;
      card.plan.options.streams = share.streams;
      card.plan.options.context = share.context;
      log(specs[i], concat("its share of the memory is ", format_bytes(share.bytes)), false);
    }
    if (cards[i] || !specs[i].is_optional)
      residence_.add(std::move(specs[i]), registry_, std::move(card));
  }
  const bool hold_all =
      std::ranges::all_of(shares_, [](const auto& each) { return each.second.hold_all(); });
  if (!hold_all) log_("the models do not all fit at once, so the one idle longest will make way");
  ready_line_ = concat("ready models=", all().size());
}

/// `demands` count only if nothing has been planned for that device yet.
const Shares& Models::shares_on(const EngineInfo& alone, std::span<const Demand> demands) {
  const DeviceKind device = alone.options.device;
  const std::uint64_t capacity = device == DeviceKind::cpu
                                     ? host_bytes_ - std::min(host_bytes_, request_bytes_)
                                     : std::min(alone.available_bytes, memory_);
  return shares_.try_emplace(device, std::max<std::uint64_t>(capacity, 1), demands).first->second;
}

/// Whatever can be refused is refused here, before any other model has made way.
Residence::Candidate Models::open(const ServedModel& served) {
  const ModelSpec& spec = served.spec;
  OpenOptions opening = spec.open;
  opening.offline = true;
  const Model model = Model::open(spec.source, {}, opening);
  EngineOptions options = spec.engine;
  Residence::Candidate candidate;
  if (are_several_) {
    const EngineInfo alone = plan(model, options);
    const Demand demand(model.info(), options, alone);
    const Shares& shares = shares_on(alone, {&demand, 1});
    const Share share = shares.of(demand);
    options.memory = share.bytes;
    // One that has all the memory may have to make do with fewer.
    if (share.streams < demand.streams && share.bytes < shares.capacity())
      options.streams = share.streams;
    plan(model, options);
    candidate = {alone.options.device, share.bytes, shares.capacity()};
  }
  // A request is waiting, and it is the warm-up.
  candidate.load = [model, options](const Observer& observer) {
    return std::make_unique<Engine>(model, options, observer);
  };
  return candidate;
}

ServedModel& Models::find(std::string_view name, Use use) {
  if (!are_several_) return all().front();
  if (name.empty()) {
    for (const Use each : {use, Use::writing}) {
      for (ServedModel& model : all()) {
        if (is_made_for(each, residence_.card(model)->model)) return model;
      }
    }
    return all().front();
  }
  if (const auto found = by_name_.find(name_key(name)); found != by_name_.end())
    return *found->second;
  throw ApiError(
      404, "model_not_found",
      concat("model ", quote(name), " not found; GET /v1/models lists those that this server has"),
      "model");
}

}  // namespace weir::server
