#include "api/checkpoints.h"

#include "api/images.h"
#include "base/option_tables.h"
#include "checkpoint/lora/merge.h"
#include "checkpoint/ollama.h"
#include "checkpoint/rope.h"

namespace weir::api {
namespace {

class Stretched final : public checkpoint::ChangedCheckpoint {
 public:
  Stretched(std::unique_ptr<Checkpoint> inner, float factor)
      : ChangedCheckpoint(std::move(inner)), config_(inner_->config()) {
    if (config_.attention.yarn_factor != 1) {
      fail(ErrorKind::invalid_argument, "the model's files stretch its context by ",
           config_.attention.yarn_factor, " already; leave --yarn out");
    }
    // Qwen3's limit is what it was trained on, and room for a prompt.
    const bool has_margin = config_.family == checkpoint::Family::qwen3 && config_.context == 40960;
    checkpoint::stretch(config_, {factor, has_margin ? 32768 : config_.context});
  }

  const checkpoint::Config& config() const override { return config_; }

 private:
  checkpoint::Config config_;
};

std::unique_ptr<checkpoint::Checkpoint> open_named(std::string_view name,
                                                   const hub::Location& location,
                                                   ModelFiles& files) {
  if (name.starts_with(random_prefix))
    return checkpoint::make_random(name.substr(random_prefix.size()));
  if (name.starts_with(ollama_prefix))
    return checkpoint::open_ollama(name.substr(ollama_prefix.size()), files);
  return checkpoint::open(location.path, files);
}

}  // namespace

std::unique_ptr<checkpoint::Checkpoint> open_checkpoint(std::string_view name,
                                                        const hub::Location& location,
                                                        const OpenOptions& options,
                                                        ModelFiles& files) {
  OptionInfo{"yarn", nullptr, yarn_range}.check(options.yarn);
  auto model = choose_vision(open_named(name, location, files), options.mmproj, files);
  for (const auto& [path, scale] : options.lora) {
    OptionInfo{"an adapter's scale", nullptr, {-100, 100}}.check(scale);
    model = checkpoint::lora::merge(std::move(model), path, scale, files);
  }
  if (options.yarn == 1 || options.yarn == model->config().attention.yarn_factor) return model;
  return std::make_unique<Stretched>(std::move(model), options.yarn);
}

}  // namespace weir::api
