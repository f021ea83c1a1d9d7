#include "checkpoint/calibrated/vision_encoder.h"

#include <cstring>

#include "base/format.h"
#include "base/half.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/safetensors/container.h"
#include "checkpoint/safetensors/vision_encoder.h"

namespace weir::checkpoint::calibrated {
namespace {

template <class Element>
std::vector<std::byte> stored_as(const std::vector<float>& values) {
  std::vector<std::byte> bytes(values.size() * sizeof(Element));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto element = round_to<Element>(values[i]);
    std::memcpy(&bytes[i * sizeof element], &element, sizeof element);
  }
  return bytes;
}

VisionConfig read_shape(const Cursor& section) {
  VisionConfig config{.epsilon = static_cast<float>(section["epsilon"].number()),
                      .rope_theta = static_cast<float>(section["rope_theta"].number())};
  for_each_vision_size(config, [&](const char* key, int& field, int max) {
    field = static_cast<int>(section[key].integer(1, max));
  });
  read_channels(section["mean"], config.mean);
  read_channels(section["deviation"], config.deviation);
  config.deepstack = read_deepstack(section["deepstack"]);
  return config;
}

}  // namespace

std::string_view VisionTensor::type() const {
  const FloatType exact = source->exact_type();
  return exact == FloatType::f16 ? "F16" : exact == FloatType::bf16 ? "BF16" : "F32";
}

std::vector<std::byte> VisionTensor::bytes() const {
  const std::vector<float> values = read_all(*source);
  switch (source->exact_type()) {
    case FloatType::f16: return stored_as<F16>(values);
    case FloatType::bf16: return stored_as<BF16>(values);
    default: return stored_as<float>(values);
  }
}

std::vector<VisionTensor> vision_tensors(const Checkpoint& checkpoint) {
  std::vector<VisionTensor> tensors;
  if (const auto vision = checkpoint.vision()) {
    for_each_module(vision->config(), [&](const ModuleSpec& spec) {
      const auto& [weights, bias, frames] = (*vision)[spec.name];
      tensors.push_back({concat("visual.", spec.name, ".weight"), weights});
      if (bias) tensors.push_back({concat("visual.", spec.name, ".bias"), bias});
      if (frames) tensors.push_back({concat("visual.", spec.name, ".frames"), frames});
    });
  }
  return tensors;
}

FoundVision read_vision(const std::filesystem::path& folder, const Cursor& section,
                        const Config& text, ModelFiles& files) {
  if (!section) return {};
  return try_vision([&] {
    StoredTensors tensors;
    tensors.add_file(files.open(folder / vision_file));
    return std::make_shared<const Vision>(read_shape(section), text, [&](const ModuleSpec& spec) {
      const auto find = [&](std::string_view part, int rows, int columns) {
        return tensors.at(concat("visual.", spec.name, part))
            .of_shape({rows, columns})
            .floats(rows, columns);
      };
      const bool has_frames = tensors.find(concat("visual.", spec.name, ".frames"));
      return Module{find(".weight", spec.rows, spec.columns),
                    spec.bias_size() > 0 ? find(".bias", 1, spec.bias_size()) : nullptr,
                    has_frames ? find(".frames", spec.rows, patch_frames * spec.columns) : nullptr};
    });
  });
}

}  // namespace weir::checkpoint::calibrated
