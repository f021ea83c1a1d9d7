// Models with random weights, for timing and for tests.
#include <algorithm>
#include <array>
#include <bit>

#include "base/ascii.h"
#include "base/error.h"
#include "base/hex.h"
#include "base/math.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/chatml.h"
#include "checkpoint/decision.h"
#include "checkpoint/rope.h"
#include "checkpoint/vision.h"
#include "weights/coded_source.h"

namespace weir::checkpoint {
namespace {

struct NamedShape {
  std::string_view name;
  Family family;
  int hidden, layers, heads, kv_heads, head_size, value_heads, ffn_width;
  bool tied_head;
  ExpertsConfig experts;
};

using enum Family;

constexpr NamedShape shapes[] = {
    {"qwen3.5-0.8b", qwen3_5, 1024, 24, 8, 2, 256, 16, 3584, true},
    {"qwen3.5-2b", qwen3_5, 2048, 24, 8, 2, 256, 16, 6144, true},
    {"qwen3.5-4b", qwen3_5, 2560, 32, 16, 4, 256, 32, 9216, true},
    {"qwen3.5-9b", qwen3_5, 4096, 32, 16, 4, 256, 32, 12288, false},
    {"qwen3.5-27b", qwen3_5, 5120, 64, 24, 4, 256, 48, 17408, false},
    {"qwen3.6-27b", qwen3_5, 5120, 64, 24, 4, 256, 48, 17408, false},
    {"qwen3.8-27b", qwen3_5, 5120, 64, 24, 4, 256, 48, 17408, false},
    {"qwen3.5-35b-a3b", qwen3_5, 2048, 40, 16, 2, 256, 32, 0, false, {256, 8, 512, 512}},
    {"qwen3.6-35b-a3b", qwen3_5, 2048, 40, 16, 2, 256, 32, 0, false, {256, 8, 512, 512}},
    {"qwen3.5-122b-a10b", qwen3_5, 3072, 48, 32, 2, 256, 64, 0, false, {256, 8, 1024, 1024}},
    {"qwen3.5-397b-a17b", qwen3_5, 4096, 60, 32, 2, 256, 64, 0, false, {512, 10, 1024, 1024}},
    {"qwen3.8-2.4t-a95b", qwen3_5, 8192, 92, 64, 4, 256, 128, 0, false, {512, 10, 2048, 2048}},
    {"qwen4-35b-a3b", qwen4, 2048, 40, 16, 2, 256, 32, 0, false, {256, 8, 512, 512}},
    {"qwen3.8-flash-next", qwen4, 2560, 48, 24, 2, 256, 48, 0, false, {512, 10, 640, 640}},
    {"bonsai-2-4b", qwen3_5, 2560, 32, 16, 4, 256, 32, 9216, true},
    {"bonsai-2-27b", qwen3_5, 5120, 64, 24, 4, 256, 48, 17408, false},
    {"qwen3-next-80b-a3b", qwen3_next, 2048, 48, 16, 2, 256, 32, 0, false, {512, 10, 512, 512}},
    {"qwen3-0.6b", qwen3, 1024, 28, 16, 8, 128, 0, 3072, true},
    {"qwen3-30b-a3b", qwen3, 2048, 48, 32, 4, 128, 0, 0, false, {128, 8, 768, 0}},
    {"smollm2-135m", llama, 576, 30, 9, 3, 64, 0, 1536, true},
    {"smollm2-360m", llama, 960, 32, 15, 5, 64, 0, 2560, true},
    {"tiny", qwen3_5, 128, 4, 4, 2, 32, 4, 320, true},
    {"tiny-vision", qwen3_5, 128, 4, 4, 2, 32, 4, 320, true},
    {"tiny-moe", qwen3_5, 128, 4, 4, 2, 32, 6, 0, false, {8, 2, 64, 96}},
    {"tiny-qwen4", qwen4, 128, 4, 4, 2, 32, 4, 0, false, {8, 2, 64, 96}},
    {"tiny-bonsai", qwen3_5, 128, 4, 4, 2, 32, 4, 384, true},
    {"tiny-llama", llama, 96, 2, 6, 2, 16, 0, 160, false},
};

struct NamedDecider {
  std::string_view name;
  std::string_view backbone;
  DecisionConfig::Wording wording;
};

using enum DecisionConfig::Wording;

// Their attention is not causal.
constexpr NamedDecider deciders[] = {
    {"d3-lite", "qwen3.5-0.8b", d3},
    {"d3-mini", "qwen3.5-4b", d3},
    {"pplx-decider-v1.1-27b", "qwen3.8-27b", pplx},
    {"tiny-decider", "tiny", pplx},
};

// Each with its backbone.
constexpr std::pair<std::string_view, std::string_view> embedders[] = {
    {"qwen3-embedding-0.6b", "qwen3-0.6b"},
    {"tiny-embedder", "tiny-llama"},
};

// The 35B's are inferred from the sizes of its files.
void add_qwen4_parts(Config& config, bool tiny) {
  const bool is_35b = config.hidden == 2048;
  if (is_35b) config.context = 1 << 20;
  config.delta.sigmoid_gate = true;
  config.residual = {4, tiny ? 24 : is_35b ? 256 : 320};
  config.attention.indexer = tiny ? IndexerConfig{4, 16, 4, 16} : IndexerConfig{4, 128, 4, 2048};
  constexpr int heads = 16;
  NgramConfig table{
      .layer = 1, .row_width = config.hidden / heads, .taps = 4, .boundary = tiny ? 256 : 248044};
  for (int i = 0; i < 3; ++i) table.multipliers.push_back(math::random_bits(0, i) >> 20 | 1);
  for (int i = 0; i < heads; ++i) {
    table.heads.push_back({(tiny     ? 100
                            : is_35b ? 10'000'000
                                     : 20'000'000) +
                               2 * i + 1,
                           table.rows});
    table.rows += table.heads.back().rows;
  }
  config.ngrams.push_back(std::move(table));
}

Config make_config(const NamedShape& shape) {
  const bool hybrid = traits(shape.family).delta_layers;
  const bool smol = shape.family == llama;
  const bool tiny = shape.name.starts_with("tiny");
  const double theta = hybrid ? 1e7 : smol ? 1e5 : 1e6;
  Config config{
      .family = shape.family,
      .vocabulary = tiny                                 ? 300
                    : traits(shape.family).qwen35_tokens ? 248320
                    : smol                               ? 49152
                                                         : 151936,
      .hidden = shape.hidden,
      .ffn_width = shape.ffn_width,
      .context = tiny || smol ? 8192
                 : hybrid     ? 262144
                              : 40960,
      .epsilon = smol ? 1e-5F : 1e-6F,
      .tied_head = shape.tied_head,
      .layers = hybrid_layers(shape.layers, hybrid ? 4 : 1),
      .attention = {shape.heads, shape.kv_heads, shape.head_size, hybrid,
                    traits(shape.family).qk_norm,
                    rope_frequencies(theta, hybrid ? shape.head_size / 4 : shape.head_size)},
      .mtp = hybrid};
  use_experts(config, shape.experts);
  if (traits(shape.family).vision) {
    config.attention.rope_axes =
        interleaved_axes(shape.family, config.attention.rope_frequencies.size());
  }
  if (hybrid) {
    config.delta = tiny ? DeltaConfig{2, shape.value_heads, 32, 32}
                        : DeltaConfig{16, shape.value_heads, 128, 128};
  }
  if (shape.family == qwen4) add_qwen4_parts(config, tiny);
  return config;
}

std::uint64_t key_of(const TensorSpec& spec) {
  std::uint64_t key = 0;
  for (const char letter : spec.name) key = math::random_bits(key, letter);
  return key;
}

// Each weight is centre + step * n, for a random odd n from -255 to 255. Such an n has the eight
// bits of a bf16, and a standard deviation of 148.
class RandomMatrix : public MatrixSource {
 public:
  RandomMatrix(const TensorSpec& spec, float centre, float step)
      : MatrixSource(spec.rows, spec.columns, centre == 0 ? FloatType::bf16 : FloatType::f32),
        key_(key_of(spec)),
        centre_(centre),
        step_(step) {}

  void read(int first_row, std::span<float> out) const override {
    constexpr std::size_t run = 256;
    const std::size_t width = columns();
    const float lowest = centre_ - 255 * step_;
    const float stride = 2 * step_;
    for (std::size_t row = 0; row < out.size() / width; ++row) {
      const std::uint64_t key = math::random_bits(key_, first_row + row);
      for (std::size_t column = 0; column < width; column += run) {
        std::array<std::uint64_t, run / 8> words;
        for (std::size_t i = 0; i < words.size(); ++i) {
          words[i] = math::random_bits(key, column / 8 + i);
        }
        const auto bytes = std::bit_cast<std::array<std::uint8_t, run>>(words);
        const std::span values = out.subspan(row * width + column, std::min(run, width - column));
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = lowest + stride * bytes[i];
      }
    }
  }

 private:
  std::uint64_t key_;
  float centre_;
  float step_;
};

Source make_tensor(const TensorSpec& spec) {
  switch (spec.role) {
    case Role::norm:
    case Role::delta_norm: return std::make_shared<RandomMatrix>(spec, 1, 0x1p-10F);
    case Role::table: return std::make_shared<RandomMatrix>(spec, 0, 0x1p-7F);
    case Role::convolution: return std::make_shared<RandomMatrix>(spec, 0, 0x1p-8F);
    // With these a head's state lasts some tens of tokens.
    case Role::decay: return std::make_shared<RandomMatrix>(spec, -0.25F, 0x1p-10F);
    case Role::time_bias: return std::make_shared<RandomMatrix>(spec, -2, 0x1p-8F);
    default:
      // A deviation near 1 / sqrt(columns), so that a product is about as large as its input.
      const int halvings =
          7 +
          static_cast<int>(std::bit_width<unsigned>(spec.run > 0 ? spec.run : spec.columns)) / 2;
      return std::make_shared<RandomMatrix>(spec, 0, 1.0F / static_cast<float>(1 << halvings));
  }
}

// As a PQ2_0 tensor of Ternary Bonsai 2.
class RandomTernary final : public CodedSource {
 public:
  RandomTernary(const TensorSpec& spec, std::shared_ptr<const InputRotation> rotation)
      : CodedSource(spec.rows, spec.columns, {"PQ2_0", 2, 1, 32, 128}, {{}, std::move(rotation)}),
        key_(key_of(spec)) {}

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    const auto unit = static_cast<float>(1 << std::bit_width<unsigned>(columns()) / 2);
    for (int row = first_row; CodedRow & coded : out) {
      const std::uint64_t key = math::random_bits(key_, row++);
      for (int first = 0; first < columns(); first += 8) {
        const std::uint64_t word = math::random_bits(key, first);
        const std::uint64_t codes = (word & 0x0101010101010101) + (word >> 1 & 0x0101010101010101);
        std::memcpy(&coded.codes[first], &codes, sizeof codes);
        if (first % 128 == 0)
          coded.scales[first / 128] = (1 + static_cast<float>(word >> 58) / 64) / unit;
      }
    }
  }

 private:
  std::uint64_t key_;
};

std::function<Source(const TensorSpec&)> ternary_tensors(int block) {
  using Rotations = std::map<int, std::shared_ptr<const InputRotation>>;
  return [block, by_width = Rotations()](const TensorSpec& spec) mutable -> Source {
    if (!spec.is_matrix() || spec.role == Role::gate || spec.name.starts_with("mtp."))
      return make_tensor(spec);
    if (!by_width.contains(spec.columns)) {
      std::vector<float> signs(spec.columns);
      for (int i = 0; i < spec.columns; ++i)
        signs[i] = math::random_bits(spec.columns, i) % 2 ? 1 : -1;
      by_width[spec.columns] =
          std::make_shared<InputRotation>(InputRotation{block, std::move(signs)});
    }
    return std::make_shared<RandomTernary>(spec, by_width[spec.columns]);
  };
}

// Which of the published vision encoders a shape has, or one of no depth.
VisionConfig vision_shape(const NamedShape& shape) {
  const int out = shape.hidden;
  if (shape.name == "tiny-vision" || shape.name == "tiny-qwen4") {
    return {.depth = 2,
            .width = 72,
            .heads = 3,
            .ffn_width = 100,
            .output_width = out,
            .min_pixels = 64 * 64};
  }
  if (!traits(shape.family).vision || shape.name.starts_with("tiny") || out == 8192) return {};
  if (out == 1024) return {12, 768, 12, 3072, out};
  if (out <= 2560 && shape.experts.count == 0) return {24, 1024, 16, 4096, out};
  return {27, 1152, 16, 4304, out};
}

Module make_module(const ModuleSpec& spec) {
  const Role role = spec.kind == ModuleSpec::Kind::norm ? Role::norm : Role::projection;
  Module module{make_tensor({spec.name, role, spec.rows, spec.columns})};
  if (spec.bias_size() > 0) {
    module.bias = make_tensor({spec.name + ".bias", Role::projection, 1, spec.bias_size()});
  }
  return module;
}

// Token n is byte n, and these follow. The first three are control tokens, and only a model that
// sees has the last three.
constexpr std::string_view added_tokens[] = {
    "<|endoftext|>",    "<|im_start|>",     "<|im_end|>",     "<think>",
    "</think>",         "<tool_call>",      "</tool_call>",   "<tool_response>",
    "</tool_response>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"};

std::string byte_tokenizer(bool has_vision) {
  std::string added;
  for (int i = 0; i < std::ssize(added_tokens) - (has_vision ? 0 : 3); ++i) {
    added += concat(i ? "," : "", R"({"id":)", 256 + i, R"(,"content":")", added_tokens[i],
                    R"(","single_word":false,"lstrip":false,"rstrip":false,"normalized":false,)",
                    R"("special":)", i < 3 ? "true}" : "false}");
  }
  std::string vocabulary;
  int stand_in = 256;  // GPT-2's alphabet spells the bytes that do not print with later letters.
  for (int byte = 0; byte < 256; ++byte) {
    const bool prints = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    const int letter = prints ? byte : stand_in++;
    vocabulary += concat(byte ? "," : "", "\"\\u", to_hex(letter, 4), "\":", byte);
  }
  constexpr std::string_view byte_level =
      R"({"type":"ByteLevel","add_prefix_space":false,"trim_offsets":false,"use_regex":true})";
  return concat(R"({"version":"1.0","added_tokens":[)", added,
                R"(],"normalizer":null,"post_processor":null,"pre_tokenizer":)", byte_level,
                R"(,"decoder":)", byte_level, R"(,"model":{"type":"BPE","vocab":{)", vocabulary,
                R"(},"merges":[]}})");
}

TextAssets make_text(bool has_vision) {
  return {.tokenizer_json = byte_tokenizer(has_vision),
          .chat_template =
              chatml_template(R"({%- if enable_thinking -%}{{- '<think>\n' -}}{%- endif -%})"),
          .eos_token = "<|im_end|>",
          .end_tokens = {256, 258},
          .is_stand_in = true};
}

std::unique_ptr<Checkpoint> make_model(const NamedShape& shape) {
  const Config config = make_config(shape);
  const VisionConfig encoder = vision_shape(shape);
  const bool has_vision = encoder.depth > 0;
  const int block = shape.hidden > 4096 ? 1024 : std::min(shape.hidden, 512);
  const bool is_ternary = shape.name.find("bonsai") != shape.name.npos;
  auto text_model = make_catalogue(config, is_ternary ? ternary_tensors(block) : make_tensor,
                                   [has_vision] { return make_text(has_vision); });
  if (!has_vision) return text_model;
  return with_vision(std::move(text_model),
                     {std::make_shared<Vision>(encoder, config, make_module)});
}

std::unique_ptr<Checkpoint> make_random_decider(const NamedDecider& named) {
  constexpr int codes = 255;
  const Config config = make_config(*std::ranges::find(shapes, named.backbone, &NamedShape::name));
  Decider decider{{.wording = named.wording, .causal = false},
                  make_tensor({"readout", Role::head, codes, config.hidden})};
  for (int i = 0; i < codes; ++i) decider.config.codes.push_back(nth_code(i));
  return make_decider(std::move(decider), config, make_tensor, [] { return make_text(false); });
}

std::unique_ptr<Checkpoint> make_random_embedder(std::string_view backbone) {
  Config config = make_config(*std::ranges::find(shapes, backbone, &NamedShape::name));
  config.purpose = Purpose::embedding;
  config.pooling.emplace();
  return make_catalogue(config, make_tensor, [] { return make_text(false); });
}

}  // namespace

std::unique_ptr<Checkpoint> make_random(std::string_view shape) {
  const std::string wanted = lower_case(shape);
  std::string known;
  for (const NamedShape& named : shapes) {
    if (named.name == wanted) return make_model(named);
    known += concat(known.empty() ? "" : ", ", named.name);
  }
  for (const NamedDecider& named : deciders) {
    if (named.name == wanted) return make_random_decider(named);
    known += concat(", ", named.name);
  }
  for (const auto& [name, backbone] : embedders) {
    if (name == wanted) return make_random_embedder(backbone);
    known += concat(", ", name);
  }
  fail(ErrorKind::bad_model, "there is no random model of shape ", quote(shape), "; choose from ",
       known);
}

}  // namespace weir::checkpoint
