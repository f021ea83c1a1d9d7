#include "model/layout.h"

#include <algorithm>

#include "model/mixers/ngrams.h"

namespace weir::model {

SequenceLayout::SequenceLayout(const checkpoint::Config& config, Precision precision,
                               const ops::Device& device) {
  const auto add = [&](const MixerSizes& sizes) {
    slot_bytes += sizes.slot_bytes;
    page_bytes += sizes.page_bytes;
    scratch_width = std::max(scratch_width, sizes.scratch_width);
    log_width += sizes.log_width;
  };
  for (const checkpoint::LayerConfig& layer : config.layers) {
    offsets.push_back({slot_bytes, page_bytes});
    add(mixer_sizes(layer.mixer, config, precision.kv, device));
  }
  for (const checkpoint::NgramConfig& table : config.ngrams) {
    ngram_slots.push_back(slot_bytes);
    add(NgramMixer::sizes(config, table));
  }
}

}  // namespace weir::model
