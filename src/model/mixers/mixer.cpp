#include "model/mixers/mixer.h"

#include <stdexcept>

#include "model/mixers/attention.h"
#include "model/mixers/gated_delta.h"

namespace weir::model {
namespace {

/// The one place that pairs each kind of mixer with its class.
auto with_class(checkpoint::Mixer kind, const auto& visit) {
  switch (kind) {
    case checkpoint::Mixer::attention: return visit(std::type_identity<AttentionMixer>());
    case checkpoint::Mixer::delta: return visit(std::type_identity<GatedDeltaMixer>());
  }
  throw std::logic_error("an unknown mixer");
}

}  // namespace

MixerSizes mixer_sizes(checkpoint::Mixer kind, const checkpoint::Config& config, Kv kv,
                       const ops::Device& device) {
  return with_class(kind,
                    [&]<class T>(std::type_identity<T>) { return T::sizes(config, kv, device); });
}

std::unique_ptr<Mixer> make_mixer(checkpoint::Mixer kind, const MixerParts& parts) {
  return with_class(kind, [&]<class T>(std::type_identity<T>) -> std::unique_ptr<Mixer> {
    return std::make_unique<T>(parts);
  });
}

}  // namespace weir::model
