#include "model/layout.h"

#include <algorithm>

#include "model/mixers/mixer.h"

namespace weir::model {

SequenceLayout::SequenceLayout(const checkpoint::Config& config, Precision precision,
                               const ops::Device& device) {
  for (const checkpoint::LayerConfig& layer : config.layers) {
    const MixerSizes sizes = mixer_sizes(layer.mixer, config, precision.kv, device);
    offsets.push_back({slot_bytes, page_bytes});
    slot_bytes += sizes.slot_bytes;
    page_bytes += sizes.page_bytes;
    scratch_width = std::max(scratch_width, sizes.scratch_width);
    log_width += sizes.log_width;
  }
}

}  // namespace weir::model
