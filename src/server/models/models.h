#pragma once

#include <map>
#include <string_view>

#include "server/models/residence.h"
#include "server/models/shares.h"

namespace weir::server {

/// What a request wants a model for.
enum class Use { writing, deciding, infill, embedding, ranking };

/// The models that the server was given: their names, and their parts of one memory plan.
class Models {
 public:
  using Log = std::function<void(std::string_view line)>;

  Models(prometheus::Registry& registry, Log warn, Log inform);

  /// One model is loaded now, and has all the memory. Several are only downloaded and planned,
  /// within `memory` if that is positive. Throws if none can run. All else comes after this.
  void start(std::vector<ModelSpec> specs, std::uint64_t memory, const Observer& observer);

  bool are_several() const { return are_several_; }
  std::list<ServedModel>& all() { return residence_.models(); }
  Residence& residence() { return residence_; }

  /// By its id or an alias, in any letter case, and with or without Ollama's ":latest". With no
  /// name, it is the first that is made for this use. Throws a 404, but never if there is only one.
  ServedModel& find(std::string_view name, Use use = Use::writing);

  /// For bodies, images and replies.
  std::uint64_t request_bytes() const { return request_bytes_; }
  /// Of all the models together.
  int streams() const { return streams_; }
  const std::string& ready_line() const { return ready_line_; }

 private:
  void start_one(ModelSpec spec, const Observer& observer);
  void start_several(std::vector<ModelSpec> specs, const Observer& observer);
  const Shares& shares_on(const EngineInfo& alone, std::span<const Demand> demands);
  Residence::Candidate open(const ServedModel& served);
  void log(const ModelSpec& spec, std::string_view line, bool is_warning = true) const;

  prometheus::Registry& registry_;
  const Log log_;
  const Log inform_;
  bool are_several_ = false;
  std::uint64_t memory_ = UINT64_MAX;
  std::uint64_t host_bytes_ = 0;
  std::uint64_t request_bytes_ = 0;
  int streams_ = 0;
  std::string ready_line_;
  std::map<DeviceKind, Shares> shares_;  ///< After the start, only the residence's thread uses it.
  std::map<std::string, ServedModel*> by_name_;
  Residence residence_;
};

}  // namespace weir::server
