#include "server/models/residence.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "os/system.h"

namespace weir::server {
namespace {

/// Clients retry at once, and each try might unload another model for nothing.
constexpr std::chrono::seconds rest_after_failure{3};

std::uint64_t share_of(const Card& card) { return card.plan.options.memory; }

}  // namespace

ServedModel& Residence::add(ModelSpec spec, prometheus::Registry& registry, Card card,
                            std::unique_ptr<Engine> engine) {
  ServedModel& model = models_.emplace_back(std::move(spec), registry);
  model.card_ = std::make_shared<Card>(std::move(card));
  if (engine) install(model, std::move(engine));
  return model;
}

void Residence::start() {
  thread_ = std::thread([this] { run(); });
}

void Residence::stop() {
  Lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
  wishes_.clear();
  for (ServedModel& model : models_) model.engine_.reset();
}

Lease Residence::try_lease(ServedModel& model, std::optional<KeepAlive> keep_alive) {
  const Lock lock(mutex_);
  return model.engine_ && !model.is_leaving_ ? lend(model, keep_alive) : nullptr;
}

Lease Residence::lend(ServedModel& model, std::optional<KeepAlive> keep_alive) {
  // Its time was up, so this is as good as a new load.
  if (model.leases_ == 0 && time_left(model).count() <= 0)
    model.keep_alive_ = model.spec.keep_alive;
  ++model.leases_;
  model.last_used_ = Clock::now();
  model.keep_alive_ = keep_alive.value_or(model.keep_alive_);
  return {model.engine_.get(), [this, &model](Engine*) {
            const Lock lock(mutex_);
            if (--model.leases_ > 0) return;
            model.last_used_ = Clock::now();
            if (model.keep_alive_ == for_ever && wishes_.empty()) return;
            has_news_ = true;
            wake_.notify_one();
          }};
}

void Residence::wish(Wish wish) {
  const Lock lock(mutex_);
  wishes_.push_back(std::move(wish));
  has_news_ = true;
  wake_.notify_one();
}

void Residence::dismiss(ServedModel& model) {
  const Lock lock(mutex_);
  if (model.engine_) model.keep_alive_ = {};
  has_news_ = true;
  wake_.notify_one();
}

std::shared_ptr<const Card> Residence::card(const ServedModel& model) const {
  const Lock lock(mutex_);
  return model.card_;
}

Residence::Status Residence::status(ServedModel& model) const {
  const Lock lock(mutex_);
  if (!model.engine_) return {model.card_};
  EngineStats stats = model.engine_->stats();
  model.metrics.update(stats);
  return {model.card_, true, time_left(model), std::move(stats.fault)};
}

KeepAlive Residence::time_left(const ServedModel& model) {
  if (model.leases_ > 0) return model.keep_alive_;
  return model.keep_alive_ - (Clock::now() - model.last_used_);
}

void Residence::run() {
  for (Lock lock(mutex_); !stopping_;) {
    has_news_ = false;
    if (advance(lock)) continue;
    // A client that hangs up says nothing here.
    KeepAlive patience(wishes_.empty() ? 3600 : 0.25);
    for (const ServedModel& model : models_) {
      if (model.engine_ && model.leases_ == 0) patience = std::min(patience, time_left(model));
    }
    wake_.wait_for(lock, patience, [&] { return has_news_ || stopping_; });
  }
}

/// Returns false if there is nothing to do but wait.
bool Residence::advance(Lock& lock) {
  if (answer_wishes(lock)) return true;
  // Whoever is first in line is loaded next, so none waits for ever.
  const auto first =
      std::ranges::find_if(wishes_, [](const Wish& wish) { return !wish.model->engine_; });
  ServedModel* const wanted = first == wishes_.end() ? nullptr : first->model;
  if (wanted != next_) {
    next_ = wanted;
    for (ServedModel& model : models_) model.is_leaving_ = false;
    const auto open = [&] {
      candidate_ = {};
      candidate_ = open_(*wanted);
    };
    if (!wanted) {
      candidate_ = {};
    } else if (!attempt(*wanted, lock, open)) {
      next_ = nullptr;
    }
    return true;
  }
  if (next_ && make_room()) {
    load(*std::exchange(next_, nullptr), lock);
    return true;
  }
  const auto is_due = [](const ServedModel& model) {
    return model.engine_ && model.leases_ == 0 &&
           (model.is_leaving_ || time_left(model).count() <= 0);
  };
  const auto due = std::ranges::find_if(models_, is_due);
  if (due == models_.end()) return false;
  unload(*due, lock);
  return true;
}

/// Returns true if the candidate fits. Otherwise marks the models that must leave for it.
bool Residence::make_room() {
  std::vector<ServedModel*> loaded;
  auto lacking = static_cast<std::int64_t>(candidate_.bytes - candidate_.capacity);
  for (ServedModel& model : models_) {
    model.is_leaving_ = false;
    if (!model.engine_ || model.card_->plan.options.device != candidate_.device) continue;
    loaded.push_back(&model);
    lacking += static_cast<std::int64_t>(share_of(*model.card_));
  }
  if (lacking <= 0) return true;
  std::ranges::sort(loaded, {}, [](const ServedModel* model) {
    return std::tuple(model->leases_ > 0, model->last_used_);
  });
  for (auto model = loaded.begin(); lacking > 0; ++model) {
    (*model)->is_leaving_ = true;
    lacking -= static_cast<std::int64_t>(share_of(*(*model)->card_));
  }
  // A large one may have made room enough for some small ones to stay.
  for (auto model = loaded.rbegin(); model != loaded.rend(); ++model) {
    const auto bytes = static_cast<std::int64_t>(share_of(*(*model)->card_));
    if (!(*model)->is_leaving_ || lacking + bytes > 0) continue;
    (*model)->is_leaving_ = false;
    lacking += bytes;
  }
  return false;
}

void Residence::load(ServedModel& model, Lock& lock) {
  const auto check_stop = [this](std::string_view, std::uint64_t, std::uint64_t) {
    const Lock inner(mutex_);
    if (stopping_) fail(ErrorKind::resources, "the server is stopping");
  };
  const Observer observer{[this, &model](std::string_view line) { log_(model.spec, line, true); },
                          check_stop};
  std::unique_ptr<Engine> engine;
  if (!attempt(model, lock, [&] { engine = std::exchange(candidate_, {}).load(observer); })) return;
  log_(model.spec, "loaded, " + ready_line(engine->info()), false);
  model.card_ =
      std::make_shared<Card>(Card{engine->model().info(), engine->info(), engine->info().notices});
  install(model, std::move(engine));
}

void Residence::install(ServedModel& model, std::unique_ptr<Engine> engine) {
  model.metrics.loaded(engine->stats());
  model.engine_ = std::move(engine);
  model.last_used_ = Clock::now();
  model.keep_alive_ = model.spec.keep_alive;
  model.failure_ = nullptr;
}

void Residence::unload(ServedModel& model, Lock& lock) {
  model.metrics.unloaded(model.engine_->stats());
  std::unique_ptr<Engine> engine = std::move(model.engine_);
  const bool makes_way = std::exchange(model.is_leaving_, false);
  lock.unlock();
  engine.reset();  // It finishes writing to its cache folder.
  system::trim_heaps();
  log_(model.spec,
       makes_way ? "unloaded, to make room for " + next_->spec.id : "unloaded, as it is idle",
       false);
  lock.lock();
}

/// Works without the lock. A failure goes to all who wish for that model.
bool Residence::attempt(ServedModel& model, Lock& lock, const std::function<void()>& work) {
  std::exception_ptr failure;
  lock.unlock();
  try {
    work();
  } catch (const std::exception& error) {
    log_(model.spec, concat("cannot be loaded: ", error.what()), true);
    failure = std::current_exception();
  }
  lock.lock();
  if (!failure) return true;
  model.failure_ = failure;
  model.failed_at_ = Clock::now();
  return false;
}

/// Returns whether there were any to answer or to drop. That is done without the lock.
bool Residence::answer_wishes(Lock& lock) {
  const auto is_due = [](const ServedModel& model) {
    if (model.engine_) return !model.is_leaving_;
    return model.failure_ && Clock::now() < model.failed_at_ + rest_after_failure;
  };
  struct Answer {
    Wish wish;
    Lease lease;
    std::exception_ptr failure;
  };
  std::vector<Answer> answers;
  for (Wish& wish : std::exchange(wishes_, {})) {
    ServedModel& model = *wish.model;
    if (wish.is_abandoned()) {
      answers.push_back({std::move(wish)});
    } else if (is_due(model)) {
      Lease lease = model.engine_ ? lend(model, wish.keep_alive) : nullptr;
      answers.push_back({std::move(wish), std::move(lease), model.failure_});
    } else {
      wishes_.push_back(std::move(wish));
    }
  }
  if (answers.empty()) return false;
  lock.unlock();
  for (auto& [wish, lease, failure] : std::exchange(answers, {})) {
    if (lease || failure) wish.answer(std::move(lease), failure);
  }
  lock.lock();
  return true;
}

}  // namespace weir::server
