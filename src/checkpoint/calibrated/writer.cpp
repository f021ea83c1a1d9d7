#include "checkpoint/calibrated/writer.h"

#include <cmath>
#include <stdexcept>

#include "base/option_tables.h"
#include "checkpoint/calibrated/format.h"
#include "checkpoint/calibrated/vision_encoder.h"
#include "json/json.h"

namespace weir::checkpoint::calibrated {
namespace {

constexpr json::Style compact{.sort_keys = true};

/// A float is stored as the double that equals it, and always with a point or an exponent.
Json real(float value) {
  return std::isfinite(value) ? Json::numeral(json::python_float(value)) : Json();
}

Json reals(std::span<const float> values) {
  Json array = Json::array();
  for (const float value : values) array.push(real(value));
  return array;
}

Json describe(const NgramConfig& table) {
  Json multipliers = Json::array();
  for (const std::uint64_t value : table.multipliers) {
    multipliers.push(Json::object({{"high", value >> 32}, {"low", value & UINT32_MAX}}));
  }
  Json heads = Json::array();
  for (const auto [rows, first_row] : table.heads)
    heads.push(Json::object({{"rows", rows}, {"first_row", first_row}}));
  Json entry = Json::object({{"multipliers", multipliers}, {"heads", heads}});
  for_each_table_size(table, [&](const char* key, int value, int, int) { entry.add(key, value); });
  return entry;
}

Json describe(const Config& config) {
  const int version = version_for(config);
  Json manifest = Json::object({{"format", "weir"}, {"version", version}});
  for_each_size(config, version, [&](const char* section, const char* key, int value, int, int) {
    manifest.member(section).add(key, value);
  });
  for_each_switch(config, version, [&](const char* section, const char* key, bool value) {
    manifest.member(section).add(key, value);
  });
  manifest.member("model").add("family", traits(config.family).name);
  if (config.mtp) manifest.member("model").add("mtp", true);
  manifest.member("model").add("epsilon", real(config.epsilon));
  Json layers = Json::array();
  for (const auto& [mixer, ffn] : config.layers) layers.push(mixer_names[static_cast<int>(mixer)]);
  manifest.member("model").add("layers", layers);
  manifest.member("attention").add("rope_frequencies", reals(config.attention.rope_frequencies));
  manifest.member("attention").add("rope_axes", config.attention.rope_axes);
  if (version < 2) return manifest;
  manifest.member("attention").add("rope_scale", real(config.attention.rope_scale));
  manifest.member("attention").add("yarn_factor", real(config.attention.yarn_factor));
  Json tables = Json::array();
  for (const NgramConfig& table : config.ngrams) tables.push(describe(table));
  manifest.add("ngrams", tables);
  return manifest;
}

Json describe(const VisionConfig& config) {
  Json vision = Json::object({{"epsilon", real(config.epsilon)},
                              {"rope_theta", real(config.rope_theta)},
                              {"mean", reals(config.mean)},
                              {"deviation", reals(config.deviation)}});
  for_each_vision_size(config, [&](const char* key, int value, int) { vision.add(key, value); });
  if (!config.deepstack.empty()) vision.add("deepstack", config.deepstack);
  return vision;
}

Json describe(const TextAssets& assets) {
  Json text = Json::object({{"bos_token", assets.bos_token},
                            {"eos_token", assets.eos_token},
                            {"end_tokens", assets.end_tokens}});
  if (assets.chat_template) text.add("chat_template", *assets.chat_template);
  for_each_sampling_option(
      [&]<class T>(const OptionInfo& info, std::optional<T> Sampling::*member) {
        const std::optional<T> value = assets.sampling.*member;
        if (value)
          text.member("sampling").add(info.name, std::integral<T> ? Json(*value) : real(*value));
      });
  Json preface = Json::array();
  for (const Message& message : assets.preface)
    preface.push(Json::object({{"role", message.role}, {"content", message.content}}));
  if (preface.truthy()) text.add("preface", preface);
  if (!assets.stop.empty()) text.add("stop", assets.stop);
  for (const ListedToken& token : assets.listed_tokens) {
    Json& entry = text.member("added_tokens_decoder").member(concat(token.id));
    entry.add("content", token.content);
    for_each_flag(token, [&](const char* key, bool flag) { entry.add(key, flag); });
  }
  return text;
}

Json describe(const StoredVocabulary& vocabulary) {
  Json file =
      Json::object({{"pre_tokenizer", vocabulary.pre_tokenizer}, {"types", vocabulary.types}});
  file.add("tokens", vocabulary.tokens);
  file.add("merges", vocabulary.merges);
  if (vocabulary.add_bos) file.add("add_bos", *vocabulary.add_bos);
  return file;
}

/// One safetensors file's table of contents.
struct Header {
  void add(const std::string& name, std::string_view type, const std::vector<int>& shape) {
    std::uint64_t size = type == "F32" ? 4 : type.ends_with("16") ? 2 : 1;
    for (const int length : shape) size *= length;
    tensors.add(name, Json::object({{"dtype", type},
                                    {"shape", shape},
                                    {"data_offsets", Json::array({bytes, bytes + size})}}));
    offsets[name] = {bytes, bytes + size};
    bytes += size;
  }

  Json tensors = Json::object();
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> offsets;
  std::uint64_t bytes = 0;
};

}  // namespace

Writer::Writer(const Checkpoint& source, const std::filesystem::path& folder,
               const std::function<int(const TensorSpec&)>& bits_of)
    : source_(source), staging_(folder) {
  start_files(bits_of);
  for_each_stored_tensor(source.config(), [&](const TensorSpec& spec) {
    if (spec.is_matrix()) return;
    const std::vector<float> values = source.vector(spec.name);
    put_tensor(weights_file(spec.layer), spec.name, std::as_bytes(std::span(values)));
  });
  for (const VisionTensor& tensor : vision_tensors(source)) {
    put_tensor(vision_file, tensor.name, tensor.bytes());
  }
}

void Writer::start_files(const std::function<int(const TensorSpec&)>& bits_of) {
  std::map<int, Header> headers;
  // The floats come first, which keeps them aligned.
  for_each_stored_tensor(source_.config(), [&](const TensorSpec& spec) {
    if (!spec.is_matrix()) return headers[spec.layer].add(spec.name, "F32", {spec.columns});
    headers[spec.layer].add(spec.name + ".block_scales", "F32",
                            {spec.rows, RotatedRows::blocks(spec.columns)});
  });
  for_each_stored_tensor(source_.config(), [&](const TensorSpec& spec) {
    if (!spec.is_matrix()) return;
    const int bits = bits_of(spec);
    Header& header = headers[spec.layer];
    header.add(spec.name + ".group_scales", "I8", {spec.rows, RotatedRows::groups(spec.columns)});
    header.add(spec.name + ".codes", bits == 8 ? "I8" : "U8",
               {spec.rows, RotatedRows::row_bytes(bits, spec.columns)});
  });

  std::map<std::string, Header> files;
  for (auto& [layer, header] : headers) files[weights_file(layer)] = std::move(header);
  for (const VisionTensor& tensor : vision_tensors(source_)) {
    files[std::string(vision_file)].add(tensor.name, tensor.type(),
                                        {tensor.source->rows(), tensor.source->columns()});
  }

  for (const auto& [file, header] : files) {
    std::string text = header.tensors.dump(compact);
    text.resize(round_up(text.size(), 8), ' ');
    const std::uint64_t length = text.size();
    text.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
    staging_.put(file, 0, std::as_bytes(std::span(text)), header.bytes);
    for (const auto& [name, extent] : header.offsets) {
      unwritten_[name] = {text.size() + extent.first, text.size() + extent.second};
    }
  }
}

void Writer::write(const TensorSpec& matrix, const RotatedRows& rows) {
  const std::string file = weights_file(matrix.layer);
  put_tensor(file, matrix.name + ".codes", std::as_bytes(std::span(rows.codes)));
  put_tensor(file, matrix.name + ".group_scales", std::as_bytes(std::span(rows.group_scales)));
  put_tensor(file, matrix.name + ".block_scales", std::as_bytes(std::span(rows.block_scales)));
}

void Writer::finish() {
  if (!unwritten_.empty()) throw std::logic_error(unwritten_.begin()->first + " was not written");
  const TextAssets text = source_.text();
  if (text.vocabulary) {
    put_text(vocabulary_file, describe(*text.vocabulary).dump(compact));
  } else {
    put_text(tokenizer_file, text.tokenizer_json);
  }
  Json manifest = describe(source_.config());
  manifest.add("text", describe(text));
  if (const auto vision = source_.vision()) manifest.add("vision", describe(vision->config()));
  put_text(manifest_file, manifest.dump({.indented = true, .sort_keys = true}) + '\n');
  staging_.commit();
}

void Writer::put_tensor(std::string_view file, const std::string& name,
                        std::span<const std::byte> bytes) {
  auto& [next, end] = unwritten_.at(name);
  staging_.put(file, next, bytes);
  next += bytes.size();
  if (next == end) unwritten_.erase(name);
}

void Writer::put_text(std::string_view file, std::string_view text) {
  staging_.put(file, 0, std::as_bytes(std::span(text)));
}

}  // namespace weir::checkpoint::calibrated
