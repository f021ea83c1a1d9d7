#include "weir/model.h"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>

#include "api/checkpoints.h"
#include "api/images.h"
#include "api/model_parts.h"
#include "api/model_text.h"
#include "base/error.h"
#include "base/math.h"
#include "base/option_tables.h"
#include "base/preparation.h"
#include "chat/infill.h"
#include "chat/tags.h"
#include "checkpoint/tensors.h"
#include "weir/image_file.h"

namespace weir {
namespace {

constexpr std::string_view default_model = "Qwen/Qwen3.5-0.8B";
constexpr std::string_view fallback_model = "HuggingFaceTB/SmolLM2-360M-Instruct";

std::string architecture(const checkpoint::Config& config) {
  return concat(traits(config.family).name, config.experts.count > 0 ? "_moe" : "");
}

std::string describe_shape(const checkpoint::Config& config) {
  const auto& [delta, attention, experts] =
      std::tie(config.delta, config.attention, config.experts);
  const int recurrent = count_layers(config, checkpoint::Mixer::delta);
  std::string shape = concat("width ", config.hidden, ", ");
  if (config.residual.streams > 1) shape += concat(config.residual.streams, " residual streams, ");
  for (const checkpoint::NgramConfig& table : config.ngrams)
    shape += concat("a table of ", table.rows, " n-grams, ");
  if (recurrent > 0) {
    shape += concat(recurrent, " delta layers (", delta.value_heads, " value and ", delta.key_heads,
                    " key heads), ");
  }
  shape += concat(
      std::ssize(config.layers) - recurrent, " attention layers (", attention.heads, " query and ",
      attention.kv_heads, " KV heads of ", attention.head_size,
      attention.indexer.heads > 0 ? concat(", seeing ", attention.indexer.budget, " tokens") : "",
      "), ");
  return shape + (experts.count > 0
                      ? concat(experts.active, " of ", experts.count, " experts of ", experts.width)
                      : concat("FFN of ", config.ffn_width));
}

std::string commonest_type(const checkpoint::Checkpoint& checkpoint) {
  std::map<std::string, std::uint64_t> values;
  if (checkpoint.config().layers.empty()) return "";  // It is only a vocabulary.
  checkpoint::for_each_tensor(checkpoint.config(), [&](const checkpoint::TensorSpec& tensor) {
    if (tensor.layer < 0 || !tensor.is_matrix() || tensor.role == checkpoint::Role::table) return;
    values[std::string(checkpoint.matrix(tensor.name)->stored_type())] += tensor.size();
  });
  return std::ranges::max_element(values, {}, [](const auto& each) { return each.second; })->first;
}

/// A default that no request could ask for would spoil every reply.
void drop_unsound_defaults(Sampling& defaults, const Observer& observer) {
  for_each_sampling_option([&](const OptionInfo& info, auto member) {
    auto& value = defaults.*member;
    if (const auto fault = value ? info.range.fault(*value) : std::nullopt) {
      notify(observer, "a default in the model's files is not used: ", info.name, ' ', *fault);
      value.reset();
    }
  });
}

/// The most that it takes while it is copied, rendered and tokenized.
std::uint64_t rendering_bytes(const Conversation& conversation) {
  constexpr std::uint64_t item = 64;  // As much again as this much text.
  std::uint64_t text = conversation.template_arguments.size() + conversation.answer_schema.size();
  for (const std::string& tool : conversation.tools) text += item + tool.size();
  for (const Message& message : conversation.messages) {
    text += item + message.content.size() + message.reasoning.size();
    for (const ToolCall& call : message.tool_calls) text += item + call.arguments.size();
    for (const MessageImage& placed : message.images) {
      text += item + placed.image.rgb().size() / (3 * min_image_pixels);
    }
  }
  return (tokenizing_bytes + 6) * text;
}

bool is_cached(std::string_view id) {
  return std::ranges::count(hub::list(), id, &CachedModel::id) > 0;
}

}  // namespace

Model Model::Parts::open(std::string_view name, hub::Location location, OpenOptions options) {
  const std::shared_ptr<ModelFiles> files = api::files_at(location);
  const Observer recorder{.notice = [&](std::string_view notice) { files->note(notice); }};
  const bool is_random = name.starts_with(api::random_prefix);
  std::unique_ptr<checkpoint::Checkpoint> checkpoint =
      api::open_checkpoint(name, location, options, *files);
  const checkpoint::Config& config = checkpoint->config();
  checkpoint::TextAssets text = checkpoint->text();
  drop_unsound_defaults(text.sampling, recorder);
  const text::Tokenizer tokenizer = api::make_tokenizer(text, config, recorder);
  const std::vector<Token> end_tokens = api::find_end_tokens(text, tokenizer, config.family);
  const std::string source = text.chat_template.value_or("");
  const chat::Prompter prompter(tokenizer, {source, text.bos_token, text.eos_token, text.preface});
  return Model(std::make_shared<Parts>(Parts{
      .info = {.name = std::string(name),
               .architecture = architecture(config),
               .shape = describe_shape(config),
               .parameters = checkpoint::count_parameters(config),
               .vocabulary = config.vocabulary,
               .context = config.context,
               .has_vision = checkpoint->vision() != nullptr,
               .decider = checkpoint->decision() != nullptr,
               .chat_template = source,
               .bos_token = text.bos_token,
               .eos_token = text.eos_token.empty() && !end_tokens.empty()
                                ? std::string(tokenizer.bytes(end_tokens[0]))
                                : text.eos_token,
               .stored_type = commonest_type(*checkpoint),
               .width = config.hidden,
               .embedder = config.purpose == checkpoint::Purpose::embedding,
               .reranker = config.purpose == checkpoint::Purpose::ranking,
               .thinks = chat::find_think_tokens(tokenizer) && source.find("think") != source.npos,
               .infills = chat::can_infill(tokenizer)},
      .checkpoint = std::move(checkpoint),
      .is_random = is_random,
      .tokenizer = tokenizer,
      .prompter = prompter,
      .end_tokens = end_tokens,
      .constraints = {tokenizer, prompter.call_form(), end_tokens},
      .sampling = {config, text},
      .location = std::move(location),
      .options = std::move(options),
      .files = files,
      .rerank_template = text.rerank_template,
      .stop = text.stop,
  }));
}

Model api::with_weights(const Model& model, const Observer& observer) {
  const Model::Parts& parts = parts_of(model);
  if (!parts.location.download) return model;
  parts.location.download(observer);
  Model whole = Model::Parts::open(parts.info.name, {parts.location.path}, parts.options);
  for (const std::string& notice : parts_of(whole).files->notices()) {
    if (std::ranges::count(parts.files->notices(), notice) == 0) notify(observer, notice);
  }
  return whole;
}

Model Model::open(std::string_view name, const Observer& observer, const OpenOptions& options) {
  Model model = Parts::open(name, api::locate(name, observer, options.offline), options);
  for (const std::string& notice : parts_of(model).files->notices()) notify(observer, notice);
  return model;
}

Model Model::open_default(const Observer& observer, const OpenOptions& options) {
  try {
    return open(default_model, observer, options);
  } catch (const Error& error) {
    // Without a network, whoever was given the fallback before can still start it.
    const bool offline = error.kind() == ErrorKind::network && is_cached(fallback_model);
    if (error.kind() != ErrorKind::hub_refused && !offline) throw;
    notify(observer, offline ? "the hub cannot be reached for " : "the hub refused ", default_model,
           ", so the model is ", fallback_model);
  }
  return open(fallback_model, observer, options);
}

const ModelInfo& Model::info() const { return parts_->info; }

std::uint64_t Model::digest() const {
  const Model whole = api::with_weights(*this, {});
  const checkpoint::Checkpoint& checkpoint = *parts_of(whole).checkpoint;
  std::uint64_t digest = 0;
  checkpoint::for_each_tensor(checkpoint.config(), [&](const checkpoint::TensorSpec& spec) {
    const auto source = checkpoint.matrix(spec.name);
    for (const unsigned char letter : concat(spec.name, spec.rows, source->stored_type())) {
      digest = math::random_bits(digest, letter);
    }
    std::vector<float> row(source->columns());
    source->read(0, row);
    for (const float value : row) {
      digest = math::random_bits(digest, std::bit_cast<std::uint32_t>(value));
    }
  });
  return digest;
}

std::vector<Token> Model::tokenize(std::string_view text, bool with_frame) const {
  const Loan memory(tokenizing_bytes * text.size());
  return with_frame ? parts_->tokenizer.encode_document(text) : parts_->tokenizer.encode(text);
}

bool Model::is_hidden(Token token) const { return chat::is_hidden(parts_->tokenizer, token); }

std::string Model::detokenize(std::span<const Token> tokens) const {
  return parts_->tokenizer.decode(tokens);
}

Prompt Model::prompt(const Conversation& conversation) const {
  if (!info().decider) api::require_writer(info());
  const Loan memory(rendering_bytes(conversation));
  return parts_->prompter.render(api::scale_images(conversation, *this));
}

Prompt Model::prompt(std::string_view text) const { return {.tokens = tokenize(text)}; }

Prompt Model::infill(const Infill& gap) const {
  if (!info().infills) {
    fail(ErrorKind::bad_model, "this model cannot fill in the middle, as it has no tokens such as ",
         "<|fim_prefix|>; choose one that was trained for it, such as a Qwen coder");
  }
  std::uint64_t bytes = gap.prefix.size() + gap.suffix.size();
  for (const auto& [name, text] :
       gap.project ? std::span(*gap.project) : std::span<const Infill::File>()) {
    bytes += name.size() + text.size() + 1;
  }
  const Loan memory(tokenizing_bytes * bytes);
  return chat::infill_prompt(gap, parts_->tokenizer);
}

}  // namespace weir
