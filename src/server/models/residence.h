#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "server/models/served_model.h"

namespace weir::server {

/// Which models are in memory. A thread of its own loads them in the order in which they are
/// wanted. For room it unloads those that have been idle longest, or else waits for a busy one to
/// finish. Any thread may call this, and no call waits for a load.
class Residence {
 public:
  /// A model that has been opened and planned, and that takes no memory to speak of yet.
  struct Candidate {
    DeviceKind device = DeviceKind::cpu;
    std::uint64_t bytes = 0;
    std::uint64_t capacity = 0;  ///< Of that device, for all models.
    std::function<std::unique_ptr<Engine>(const Observer&)> load;
  };

  struct Wish {
    ServedModel* model = nullptr;
    std::optional<KeepAlive> keep_alive;
    std::function<bool()> is_abandoned;
    std::function<void(Lease, std::exception_ptr)> answer;  ///< Unless it is abandoned.
  };

  struct Status {
    std::shared_ptr<const Card> card;
    bool is_loaded = false;
    KeepAlive time_left{};
    std::string fault;
  };

  using Open = std::function<Candidate(const ServedModel&)>;
  using Log = std::function<void(const ModelSpec&, std::string_view line, bool is_warning)>;

  Residence(Open open, Log log) : open_(std::move(open)), log_(std::move(log)) {}
  ~Residence() { stop(); }

  /// Adds a model that is not loaded, or one that is. Only before `start`.
  ServedModel& add(ModelSpec spec, prometheus::Registry& registry, Card card,
                   std::unique_ptr<Engine> engine = nullptr);
  std::list<ServedModel>& models() { return models_; }

  void start();
  /// Drops the wishes, and unloads every model. What is in flight is cancelled.
  void stop();

  /// Null unless the model is loaded, and is staying. A `keep_alive` holds until it is unloaded.
  Lease try_lease(ServedModel& model, std::optional<KeepAlive> keep_alive);
  void wish(Wish wish);
  /// Unloads it as soon as it is idle.
  void dismiss(ServedModel& model);

  std::shared_ptr<const Card> card(const ServedModel& model) const;
  /// It also brings the model's metrics up to date.
  Status status(ServedModel& model) const;

 private:
  using Clock = ServedModel::Clock;
  using Lock = std::unique_lock<std::mutex>;

  void run();
  bool advance(Lock& lock);
  bool make_room();
  void load(ServedModel& model, Lock& lock);
  void install(ServedModel& model, std::unique_ptr<Engine> engine);
  void unload(ServedModel& model, Lock& lock);
  bool answer_wishes(Lock& lock);
  bool attempt(ServedModel& model, Lock& lock, const std::function<void()>& work);
  Lease lend(ServedModel& model, std::optional<KeepAlive> keep_alive);
  static KeepAlive time_left(const ServedModel& model);

  const Open open_;
  const Log log_;
  mutable std::mutex mutex_;  ///< Guards the models' states, and the next three.
  std::deque<Wish> wishes_;
  bool has_news_ = false;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::list<ServedModel> models_;

  // Only the thread uses these.
  ServedModel* next_ = nullptr;  ///< The model to load next,
  Candidate candidate_;          ///< once it is open.
  std::thread thread_;
};

}  // namespace weir::server
