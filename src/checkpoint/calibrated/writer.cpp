#include "checkpoint/calibrated/writer.h"

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "checkpoint/calibrated/format.h"
#include "checkpoint/calibrated/vision_encoder.h"

namespace weir::checkpoint::calibrated {
namespace {

using nlohmann::json;

std::string dump(const json& value, int indent = -1) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

json describe(const Config& config) {
  json manifest = {{"format", "weir"}, {"version", format_version}};
  for_each_size(config, [&](const char* section, const char* key, int value, int, int) {
    manifest[section][key] = value;
  });
  for_each_switch(config, [&](const char* section, const char* key, bool value) {
    manifest[section][key] = value;
  });
  manifest["model"]["family"] = family_names[static_cast<int>(config.family)];
  if (config.mtp) manifest["model"]["mtp"] = true;
  manifest["model"]["epsilon"] = config.epsilon;
  for (const Mixer mixer : config.layers)
    manifest["model"]["layers"].push_back(mixer_names[static_cast<int>(mixer)]);
  manifest["attention"]["rope_frequencies"] = config.attention.rope_frequencies;
  manifest["attention"]["rope_axes"] = config.attention.rope_axes;
  return manifest;
}

json describe(const VisionConfig& config) {
  json vision = {{"epsilon", config.epsilon},
                 {"rope_theta", config.rope_theta},
                 {"mean", config.mean},
                 {"deviation", config.deviation}};
  for_each_vision_size(config, [&](const char* key, int value, int) { vision[key] = value; });
  return vision;
}

json describe(const TextAssets& assets) {
  json text = {{"bos_token", assets.bos_token},
               {"eos_token", assets.eos_token},
               {"end_tokens", assets.end_tokens}};
  if (assets.chat_template) text["chat_template"] = *assets.chat_template;
  if (assets.sampling.top_k) text["sampling"]["top_k"] = *assets.sampling.top_k;
  for_each_setting(assets.sampling, [&](const char* key, std::optional<float> value) {
    if (value) text["sampling"][key] = *value;
  });
  for (const ListedToken& token : assets.listed_tokens) {
    json& entry = text["added_tokens_decoder"][concat(token.id)];
    entry["content"] = token.content;
    for_each_flag(token, [&](const char* key, bool flag) { entry[key] = flag; });
  }
  return text;
}

json describe(const StoredVocabulary& vocabulary) {
  json file = {{"pre_tokenizer", vocabulary.pre_tokenizer}, {"types", vocabulary.types}};
  file["tokens"] = vocabulary.tokens;
  file["merges"] = vocabulary.merges;
  if (vocabulary.add_bos) file["add_bos"] = *vocabulary.add_bos;
  return file;
}

/// One safetensors file's table of contents.
struct Header {
  void add(const std::string& name, std::string_view type, const std::vector<int>& shape) {
    std::uint64_t size = type == "F32" ? 4 : type.ends_with("16") ? 2 : 1;
    for (const int length : shape) size *= length;
    tensors[name] = {{"dtype", type}, {"shape", shape}, {"data_offsets", {bytes, bytes + size}}};
    bytes += size;
  }

  json tensors = json::object();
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
    put_tensor(spec.layer, spec.name, std::as_bytes(std::span(values)));
  });
  for (const VisionTensor& tensor : vision_tensors(source)) {
    staging_.put(vision_file, unwritten_.at(tensor.name), tensor.bytes());
    unwritten_.erase(tensor.name);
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
    std::string text = dump(header.tensors);
    text.resize(round_up(text.size(), 8), ' ');
    const std::uint64_t length = text.size();
    text.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
    staging_.put(file, 0, std::as_bytes(std::span(text)), header.bytes);
    for (const auto& tensor : header.tensors.items()) {
      unwritten_[tensor.key()] =
          text.size() + tensor.value()["data_offsets"][0].get<std::uint64_t>();
    }
  }
}

void Writer::write(const TensorSpec& matrix, const RotatedRows& rows) {
  put_tensor(matrix.layer, matrix.name + ".codes", std::as_bytes(std::span(rows.codes)));
  put_tensor(matrix.layer, matrix.name + ".group_scales",
             std::as_bytes(std::span(rows.group_scales)));
  put_tensor(matrix.layer, matrix.name + ".block_scales",
             std::as_bytes(std::span(rows.block_scales)));
}

void Writer::finish() {
  if (!unwritten_.empty()) throw std::logic_error(unwritten_.begin()->first + " was not written");
  const TextAssets text = source_.text();
  if (text.vocabulary) {
    put_text(vocabulary_file, dump(describe(*text.vocabulary)));
  } else {
    put_text(tokenizer_file, text.tokenizer_json);
  }
  json manifest = describe(source_.config());
  manifest["text"] = describe(text);
  if (const auto vision = source_.vision()) manifest["vision"] = describe(vision->config());
  put_text(manifest_file, dump(manifest, 1) + '\n');
  staging_.commit();
}

void Writer::put_tensor(int layer, const std::string& name, std::span<const std::byte> bytes) {
  staging_.put(weights_file(layer), unwritten_.at(name), bytes);
  unwritten_.erase(name);
}

void Writer::put_text(std::string_view file, std::string_view text) {
  staging_.put(file, 0, std::as_bytes(std::span(text)));
}

}  // namespace weir::checkpoint::calibrated
