#include "checkpoint/calibrated/reader.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "checkpoint/calibrated/format.h"
#include "checkpoint/calibrated/vision_encoder.h"
#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"
#include "checkpoint/rope.h"
#include "checkpoint/safetensors/container.h"
#include "checkpoint/safetensors/text_files.h"
#include "weights/rotated_source.h"

namespace weir::checkpoint::calibrated {
namespace {

namespace fs = std::filesystem;

constexpr int max = std::numeric_limits<int>::max();

class StoredRotated final : public RotatedSource {
 public:
  StoredRotated(const StoredTensors& tensors, const TensorSpec& spec)
      : RotatedSource(tensors.at(spec.name + ".codes").type == "I8" ? 8 : 4, spec.rows,
                      spec.columns) {
    const auto find = [&](std::string_view part, std::string_view type, int width) {
      return tensors.at(concat(spec.name, part)).of_type(type).of_shape({spec.rows, width}).start;
    };
    codes_ = find(".codes", bits() == 8 ? "I8" : "U8", RotatedRows::row_bytes(bits(), columns()));
    group_scales_ = find(".group_scales", "I8", RotatedRows::groups(columns()));
    block_scales_ = find(".block_scales", "F32", RotatedRows::blocks(columns()));
  }

  void expect(int first_row, int count) const override {
    codes_.expect(first_row, count, RotatedRows::row_bytes(bits(), columns()));
    group_scales_.expect(first_row, count, RotatedRows::groups(columns()));
    block_scales_.expect(first_row, count, sizeof(float) * RotatedRows::blocks(columns()));
  }

  RotatedRows read_rotated(int first_row, int count) const override {
    RotatedRows stored(bits(), count, columns());
    const auto fill = [&](const Location& start, auto& values) {
      const auto bytes = std::as_writable_bytes(std::span(values));
      start.file->read(start.offset + bytes.size() / count * first_row, bytes);
    };
    fill(codes_, stored.codes);
    fill(group_scales_, stored.group_scales);
    fill(block_scales_, stored.block_scales);
    return stored;
  }

 private:
  Location codes_;
  Location group_scales_;
  Location block_scales_;
};

template <class Enum, class Name = std::identity>
Enum read_name(const Cursor& value, const auto& known, Name name = {}) {
  const auto found = std::ranges::find(known, value.text(), name);
  if (found == std::end(known))
    damaged(quote(manifest_file), " names the unknown ", quote(value.text()));
  return static_cast<Enum>(found - std::begin(known));
}

NgramConfig read_table(const Cursor& entry) {
  NgramConfig table;
  for_each_table_size(table, [&](std::string_view key, int& field, int min, int limit) {
    field = static_cast<int>(entry[key].integer(min, limit));
  });
  // In halves, since not every reader of JSON keeps 64 bits.
  for (const Cursor& halves : entry["multipliers"].items()) {
    table.multipliers.push_back(static_cast<std::uint64_t>(halves["high"].integer(0, UINT32_MAX))
                                    << 32 |
                                halves["low"].integer(0, UINT32_MAX));
  }
  for (const Cursor& head : entry["heads"].items()) {
    table.heads.push_back({size(head["rows"], max_table_rows),
                           static_cast<int>(head["first_row"].integer(0, max_table_rows))});
  }
  return table;
}

Config read_config(const Cursor& manifest, int version) {
  Config config;
  config.family = read_name<Family>(manifest["model"]["family"], families, &FamilyTraits::name);
  config.epsilon = static_cast<float>(manifest["model"]["epsilon"].number());
  for (const Cursor& layer : manifest["model"]["layers"].items()) {
    config.layers.push_back({read_name<Mixer>(layer, mixer_names)});
  }
  if (config.layers.empty() || config.layers.size() > max_layers) {
    damaged(quote(manifest_file), " lists ", config.layers.size(), " layers");
  }
  for (const Cursor& frequency : manifest["attention"]["rope_frequencies"].items()) {
    config.attention.rope_frequencies.push_back(static_cast<float>(frequency.number()));
  }
  for (const Cursor& axis : manifest["attention"]["rope_axes"].items()) {
    config.attention.rope_axes.push_back(static_cast<int>(axis.integer(0, 2)));
  }
  if (const std::size_t frequencies = config.attention.rope_frequencies.size();
      traits(config.family).vision && config.attention.rope_axes.size() != frequencies) {
    config.attention.rope_axes = interleaved_axes(config.family, frequencies);
  }
  const bool has_delta = count_layers(config, Mixer::delta) > 0;
  const bool has_experts = manifest["experts"]["count"].integer(0, max_experts) > 0;
  for_each_size(
      config, version,
      [&](std::string_view section, std::string_view key, int& field, int min, int limit) {
        const bool is_used = section == "delta"     ? has_delta
                             : section == "experts" ? has_experts && key != "shared_width"
                                                    : key == "ffn_width" && !has_experts;
        field = static_cast<int>(manifest[section][key].integer(is_used ? 1 : min, limit));
      });
  for_each_switch(config, version,
                  [&](std::string_view section, std::string_view key, bool& field) {
                    field = manifest[section][key].boolean();
                  });
  use_experts(config, config.experts);
  config.attention.rope_scale =
      static_cast<float>(manifest["attention"]["rope_scale"].number_or(1));
  config.attention.yarn_factor =
      static_cast<float>(manifest["attention"]["yarn_factor"].number_or(1));
  for (const Cursor& entry : manifest["ngrams"].items()) config.ngrams.push_back(read_table(entry));
  config.mtp = traits(config.family).delta_layers && manifest["model"]["mtp"].boolean_or(false);
  check(config);
  return config;
}

StoredVocabulary read_vocabulary(const Cursor& file) {
  StoredVocabulary vocabulary{.pre_tokenizer = file["pre_tokenizer"].text()};
  for (const Cursor& token : file["tokens"].items()) vocabulary.tokens.push_back(token.text());
  for (const Cursor& type : file["types"].items()) vocabulary.types.push_back(type.integer(0, max));
  for (const Cursor& merge : file["merges"].items()) vocabulary.merges.push_back(merge.text());
  if (file["add_bos"]) vocabulary.add_bos = file["add_bos"].integer(0, max);
  return vocabulary;
}

TextAssets read_text(const fs::path& folder, const Cursor& text) {
  TextAssets assets{.bos_token = text["bos_token"].text(),
                    .eos_token = text["eos_token"].text(),
                    .listed_tokens = read_listed_tokens(text["added_tokens_decoder"])};
  if (is_there(folder / vocabulary_file)) {
    assets.vocabulary = read_vocabulary(read_json(folder / vocabulary_file));
  } else {
    assets.tokenizer_json = read_text_file(folder / tokenizer_file);
  }
  if (text["chat_template"]) assets.chat_template = text["chat_template"].text();
  for (const Cursor& token : text["end_tokens"].items())
    assets.end_tokens.push_back(token.integer(0, max));
  assets.sampling = read_sampling(text["sampling"]);
  assets.preface = read_messages(text["preface"]);
  assets.stop = read_stop_strings(text["stop"]);
  return assets;
}

}  // namespace

bool is_in(const fs::path& folder) {
  return is_there(folder / manifest_file) || is_there(folder / weights_file(-1));
}

std::unique_ptr<Checkpoint> open(const fs::path& folder, ModelFiles& files) {
  if (!is_there(folder / manifest_file)) {
    fail(ErrorKind::bad_model, quote(folder.string()), " has no ", manifest_file,
         ", so it was not written or copied to its end; run `weir quantize` again");
  }
  const Cursor manifest = read_json(folder / manifest_file);
  const int version = size(manifest["version"], max);
  if (version > format_version) {
    fail(ErrorKind::bad_model, quote(folder.string()), " is in version ", version,
         " of Weir's format, and this Weir reads up to ", format_version, "; upgrade Weir");
  }
  const Config config = read_config(manifest, version);
  StoredTensors tensors;
  for (int layer = -1; layer < std::ssize(config.layers); ++layer)
    tensors.add_file(files.open(folder / weights_file(layer)));
  bool read_mtp = false;  // Only when it is asked for, so that a copy without that file runs.
  auto text_model = make_catalogue(
      config,
      [&](const TensorSpec& spec) -> Source {
        if (spec.layer == std::ssize(config.layers) && !std::exchange(read_mtp, true)) {
          tensors.add_file(files.open(folder / weights_file(spec.layer)));
        }
        if (spec.is_matrix()) return std::make_shared<StoredRotated>(tensors, spec);
        return tensors.at(spec.name).of_shape({spec.columns}).floats(1, spec.columns);
      },
      [folder, manifest] { return read_text(folder, manifest["text"]); });
  return with_vision(std::move(text_model), read_vision(folder, manifest["vision"], config, files));
}

}  // namespace weir::checkpoint::calibrated
