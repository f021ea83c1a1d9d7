#pragma once

#include <memory>
#include <vector>

#include "api/location.h"
#include "chat/constraints.h"
#include "chat/prompter.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/sampling_defaults.h"
#include "text/tokenizer.h"
#include "weir/model.h"

namespace weir {

struct Model::Parts {
  /// It gives no notices, and leaves them in `files`.
  static Model open(std::string_view name, hub::Location location, OpenOptions options = {});

  ModelInfo info;
  std::unique_ptr<const checkpoint::Checkpoint> checkpoint;
  bool is_random;
  text::Tokenizer tokenizer;
  chat::Prompter prompter;
  std::vector<Token> end_tokens;
  chat::Constraints constraints;
  checkpoint::SamplingDefaults sampling;
  hub::Location location;
  OpenOptions options;
  std::shared_ptr<const ModelFiles> files;
  std::string rerank_template;  ///< This and the next are as in checkpoint::TextAssets.
  std::vector<std::string> stop;
};

/// For each byte of a text: its normal form, and a token for it in a piece and in the growing
/// result.
inline constexpr std::uint64_t tokenizing_bytes = 14;

inline const Model::Parts& parts_of(const Model& model) { return *model.parts_; }

namespace api {

/// Throws unless the model writes text.
void require_writer(const ModelInfo& model);

/// The model itself, or if its weights are still on the hub, the same once they are downloaded.
Model with_weights(const Model& model, const Observer& observer);

}  // namespace api

}  // namespace weir
