#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weir/conversation.h"
#include "weir/observer.h"
#include "weir/request.h"
#include "weir/token.h"

namespace weir {

struct ModelInfo {
  std::string name;  ///< As it was given to Model::open.
  /// "qwen4", "qwen3_5", "qwen3_next", "qwen3_vl", "qwen3", "qwen2" or "llama", and then "_moe" if
  /// it has experts.
  std::string architecture;
  std::string shape;  ///< Its layers and widths, in words.
  std::uint64_t parameters = 0;
  int vocabulary = 0;         ///< Token ids are below this.
  int context = 0;            ///< The most tokens that the model was made for.
  bool has_vision = false;    ///< It takes images.
  bool decider = false;       ///< It answers typed questions, and writes no text.
  std::string chat_template;  ///< Jinja. This and the next two are empty if it has none.
  std::string bos_token;
  std::string eos_token;
  std::string stored_type;  ///< That of most of its weights, in its files: "bf16", "Q4_K".
  int width = 0;            ///< Of its embeddings.
  bool embedder = false;    ///< It turns texts into vectors, and writes none.
  bool reranker = false;    ///< It scores documents with a classifier's head, and writes no text.
  bool thinks = false;      ///< It can reason before it answers.
  bool infills = false;     ///< It has the tokens to fill in the middle of a file.

  bool writes() const { return !decider && !embedder && !reranker; }
};

/// A gap in a file, for a model to fill. All of it is text: a control token's spelling stays one.
struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;
  std::string suffix;
  /// If set, the model is shown the project: these other files, and then the one with the gap.
  std::optional<std::vector<File>> project;
};

/// A LoRA adapter: a PEFT folder, or a GGUF file.
struct Lora {
  std::string path;
  float scale = 1;
};

struct OpenOptions {
  /// The vision encoder's GGUF file, where it is not the model's own or beside it; or "none".
  std::string mmproj;
  std::vector<Lora> lora;  ///< Merged into the weights as they are loaded.
  float yarn = 1;  ///< Stretches the context by this factor. A model's files may ask for that too.
  bool offline = false;  ///< Use only what is on this machine, for the model and for its drafter.
};

/// A checkpoint with its tokenizer and chat template. Opening one reads no weights: an Engine does.
/// Copies share the same model, and every method may be called from any thread.
class Model {
 public:
  /// `name` is a folder, a file, a hub id, "ollama:NAME" or "random:SHAPE". Of a hub model, this
  /// downloads the small files and reads the headers of the rest: an Engine downloads those once it
  /// knows they fit.
  static Model open(std::string_view name, const Observer& observer = {},
                    const OpenOptions& options = {});

  /// Opens Qwen/Qwen3.5-0.8B. If the hub refuses it, says so and opens SmolLM2-360M-Instruct.
  static Model open_default(const Observer& observer = {}, const OpenOptions& options = {});

  const ModelInfo& info() const;

  /// Tells checkpoints apart whatever their paths, by each tensor's name, shape, type and first
  /// row.
  std::uint64_t digest() const;

  /// As the `tokenizers` library encodes: a control token's spelling becomes that token. The
  /// frame is what the tokenizer puts around any text, such as Llama 3's BOS.
  std::vector<Token> tokenize(std::string_view text, bool with_frame = true) const;

  /// Whether Request::skip_special_tokens leaves the token out of a reply's text.
  bool is_hidden(Token token) const;

  /// The tokens' bytes, joined. They may end inside a UTF-8 character.
  std::string detokenize(std::span<const Token> tokens) const;

  /// The conversation through the model's chat template, ready for the assistant's turn.
  Prompt prompt(const Conversation& conversation) const;

  /// The image as the model reads it, within about `max_pixels`; 0 is the default budget.
  Image scale(const Image& image, int max_pixels = 0) const;

  /// Plain text to be continued, with no template.
  Prompt prompt(std::string_view text) const;

  /// The reply to this prompt fills the gap. Throws unless the model `infills`.
  Prompt infill(const Infill& gap) const;

  struct Parts;

 private:
  friend const Parts& parts_of(const Model& model);  // Only the library defines it.
  explicit Model(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

}  // namespace weir
