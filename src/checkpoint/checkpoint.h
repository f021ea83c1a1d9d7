#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "os/model_files.h"
#include "weights/matrix_source.h"
#include "weir/request.h"

namespace weir::checkpoint {

/// A GGUF file's `tokenizer.ggml` fields.
struct StoredVocabulary {
  std::vector<std::string> tokens;
  std::vector<std::int32_t> types;  ///< One for each token, or none.
  std::vector<std::string> merges;
  std::string pre_tokenizer;
  std::optional<Token> add_bos;  ///< The token that starts every document, if one does.
  std::optional<Token> add_eos;  ///< And the one that ends it.
};

/// An entry of `added_tokens_decoder` in tokenizer_config.json, which tokenizer.json may lack.
struct ListedToken {
  Token id = 0;
  std::string content;
  bool special = false;
  bool normalized = false;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
};

/// Calls visit(key, field) for each of its flags.
template <class SomeToken, class Visit>
void for_each_flag(SomeToken& token, const Visit& visit) {
  visit("special", token.special);
  visit("normalized", token.normalized);
  visit("single_word", token.single_word);
  visit("lstrip", token.lstrip);
  visit("rstrip", token.rstrip);
}

/// What a checkpoint says about text, unparsed: the text layer gives it meaning.
struct TextAssets {
  std::string tokenizer_json;
  std::optional<StoredVocabulary> vocabulary;  ///< In place of `tokenizer_json`.
  std::optional<std::string> chat_template;
  std::string bos_token;  ///< Spellings for the template; empty if the checkpoint names none.
  std::string eos_token;
  std::vector<Token> end_tokens;  ///< Every id that its files name as ending a reply.
  Sampling sampling;              ///< What generation_config.json sets.
  std::vector<ListedToken> listed_tokens;
  /// The ids that config.json gives tokens of known spelling. The tokenizer must agree.
  std::map<std::string, Token> expected_tokens;
  bool is_stand_in = false;  ///< A random model's, which is far smaller than its vocabulary.
  /// What a Modelfile puts before a conversation. One that has a system message keeps its own.
  std::vector<Message> preface;
  std::vector<std::string> stop;  ///< For a request that has no stop strings.
  std::string rerank_template;    ///< With {query} and {document}. Empty if its files have none.
};

class Vision;
struct DecisionConfig;

/// A vision encoder, or why the one in the files cannot be used, or neither if they hold none.
struct FoundVision {
  std::shared_ptr<const Vision> vision;
  std::string fault;
  std::string absence;  ///< With neither: why a model that was made to see has none, if known.
};

/// One view of a model, whatever its files.
///
/// Tensors go by transformers' names, less the prefix and ".weight": "embed_tokens", "norm",
/// "lm_head", "layers.0.linear_attn.in_proj_qkv", "layers.3.mlp.experts.7.up_proj".
/// Values come as the forward pass uses them, so that it knows nothing of a format's habits:
///  - a norm's weights are the whole factor, with the 1 of a zero-centred norm added;
///  - "linear_attn.decay" stands for -exp(A_log);
///  - a "conv1d" is [channels * taps], and a bias is its module's name and ".bias";
///  - matrices that some files fuse come apart, and "mtp.fc" is one even where they split it.
///
/// Opening checks that every tensor which the config calls for is there, in the right shape.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  virtual const Config& config() const = 0;
  virtual TextAssets text() const = 0;

  /// The source stays valid after the checkpoint is gone.
  virtual Source matrix(std::string_view name) const = 0;
  std::vector<float> vector(std::string_view name) const;

  virtual FoundVision vision_encoder() const { return {}; }
  std::shared_ptr<const Vision> vision() const { return vision_encoder().vision; }

  /// Null unless the model is a decider.
  virtual const DecisionConfig* decision() const { return nullptr; }
};

/// Another checkpoint, of which a subclass changes some part.
class ChangedCheckpoint : public Checkpoint {
 public:
  explicit ChangedCheckpoint(std::unique_ptr<Checkpoint> inner) : inner_(std::move(inner)) {}

  const Config& config() const override { return inner_->config(); }
  TextAssets text() const override { return inner_->text(); }
  Source matrix(std::string_view name) const override { return inner_->matrix(name); }
  FoundVision vision_encoder() const override { return inner_->vision_encoder(); }
  const DecisionConfig* decision() const override { return inner_->decision(); }

 protected:
  const std::unique_ptr<const Checkpoint> inner_;
};

/// Opens a model's folder, one of its files, or a GGUF file.
std::unique_ptr<Checkpoint> open(const std::filesystem::path& path, ModelFiles& files);

/// Seeded random weights in a published shape, such as "qwen3.5-0.8b", made as they are read.
std::unique_ptr<Checkpoint> make_random(std::string_view shape);

/// The values in the text model's tensors, a tied head counted once.
std::uint64_t count_parameters(const Config& config);

}  // namespace weir::checkpoint
