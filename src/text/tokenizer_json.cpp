#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "json/input.h"
#include "text/tokenizer_parts.h"

namespace weir::text {
namespace {

using Json = nlohmann::json;

template <class... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
  fail(ErrorKind::bad_model, "tokenizer.json is damaged (", parts..., "); fetch it again");
}

template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  fail(ErrorKind::bad_model, "tokenizer.json has ", parts...,
       ", which is not supported; Weir reads byte-level BPE tokenizers");
}

/// Sends the vocabulary and the merges, which are nearly all of the file, straight to their tables,
/// and builds a document of the rest.
class Reader {
 public:
  Reader(Json& root, TokenizerParts& parts) : root_(root), parts_(parts) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return scalar(value); }
  bool binary(Json::binary_t& /*value*/) { return false; }

  bool number_unsigned(std::uint64_t value) {
    if (place_ != Place::vocabulary) return scalar(value);
    parts_.tokens.add_spelt(static_cast<std::int64_t>(value), key_);
    return true;
  }

  bool string(std::string& value) {
    if (place_ == Place::merges) {
      parts_.merges.add(value);
    } else if (place_ == Place::pair && pair_size_ < pair_.size()) {
      pair_[pair_size_++] = value;
    } else {
      scalar(value);
    }
    return true;
  }

  bool key(std::string& name) {
    key_ = name;
    return true;
  }

  bool start_object(std::size_t /*size*/) {
    if (at_model("vocab")) {
      place_ = Place::vocabulary;
    } else {
      open(Json::object());
    }
    return true;
  }

  bool start_array(std::size_t /*size*/) {
    if (at_model("merges")) {
      place_ = Place::merges;
    } else if (place_ == Place::merges) {
      place_ = Place::pair;
      pair_size_ = 0;
    } else {
      open(Json::array());
    }
    return true;
  }

  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception&) {
    damaged("it stops being JSON at byte ", position);
  }

 private:
  enum class Place { document, vocabulary, merges, pair };

  bool at_model(std::string_view name) const {
    return place_ == Place::document && open_.size() == 2 && section_ == "model" && key_ == name;
  }

  Json& insert(Json value) {
    if (place_ != Place::document) damaged("a bad entry in the vocabulary or the merges");
    if (open_.empty()) return root_ = std::move(value);
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return parent[key_] = std::move(value);
  }

  bool scalar(Json value) {
    insert(std::move(value));
    return true;
  }

  void open(Json container) {
    if (open_.size() > 32) damaged("it nests too deeply");
    if (open_.size() == 1) section_ = key_;
    open_.push_back(&insert(std::move(container)));
  }

  bool close() {
    if (place_ == Place::document) {
      open_.pop_back();
    } else if (place_ == Place::pair) {
      if (pair_size_ != pair_.size()) damaged("a merge is not a pair");
      parts_.merges.add(pair_[0], pair_[1]);
      place_ = Place::merges;
    } else {
      place_ = Place::document;
    }
    return true;
  }

  Json& root_;
  TokenizerParts& parts_;
  Place place_ = Place::document;
  std::vector<Json*> open_;
  std::string section_;  ///< The top-level key that is being read.
  std::string key_;
  std::array<std::string, 2> pair_;
  std::size_t pair_size_ = 0;
};

/// Null if there is no such field.
const Json& field(const Json& object, const char* name) {
  static const Json missing;
  const auto found = object.find(name);
  return found == object.end() ? missing : *found;
}

bool flag(const Json& object, const char* name, bool otherwise = false) {
  const Json& value = field(object, name);
  return value.is_null() ? otherwise : value.get<bool>();
}

Token token_id(const Json& value) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > INT32_MAX) {
    damaged("a token has no valid id");
  }
  return value.get<Token>();
}

/// Calls `visit(type, step)` for each step of a component, through any nested sequences.
template <class Visit>
void for_each_step(const Json& component, const char* list_name, const Visit& visit) {
  if (component.is_null()) return;
  const auto type = component.at("type").get<std::string>();
  if (type != "Sequence") return visit(type, component);
  for (const Json& step : component.at(list_name)) for_each_step(step, list_name, visit);
}

void read_model(const Json& model, TokenizerParts& parts) {
  if (!model.is_object()) damaged("it has no model");
  if (const auto type = model.value("type", "BPE"); type != "BPE") {
    unsupported("the model ", quote(type));
  }
  if (flag(model, "byte_fallback")) unsupported("byte_fallback");
  if (const Json& dropout = field(model, "dropout"); !dropout.is_null() && dropout != 0) {
    unsupported("dropout");
  }
  for (const char* name : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& affix = field(model, name);
    if (!affix.is_null() && !affix.get<std::string>().empty()) unsupported(name);
  }
  parts.ignore_merges = flag(model, "ignore_merges");
}

void read_split(const Json& split, const Amendments& amendments, Splitter& splitter) {
  if (const auto behaviour = split.at("behavior").get<std::string>(); behaviour != "Isolated") {
    unsupported("the Split behaviour ", quote(behaviour));
  }
  const Json& pattern = split.at("pattern");
  if (amendments.is_qwen35 && field(pattern, "Regex") == qwen_pattern(false)) {
    notify(amendments.observer, "tokenizer.json has Qwen2's split pattern, which cuts words at ",
           "their accents, so Qwen3.5's is used, as in transformers");
    splitter.add_pattern(qwen_pattern(true));
  } else if (pattern.contains("Regex")) {
    splitter.add_pattern(pattern.at("Regex").get<std::string>());
  } else {
    splitter.add_literal(pattern.at("String").get<std::string>());
  }
}

void read_pre_tokenizer(const Json& component, const Amendments& amendments, Splitter& splitter) {
  bool byte_level = false;
  for_each_step(component, "pretokenizers", [&](const std::string& type, const Json& step) {
    if (byte_level) unsupported("the pre-tokenizer ", quote(type), " after ByteLevel");
    if (type == "Split") {
      read_split(step, amendments, splitter);
    } else if (type == "Digits") {
      splitter.add_pattern(flag(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "ByteLevel") {
      if (flag(step, "add_prefix_space")) unsupported("add_prefix_space");
      if (flag(step, "use_regex", true)) splitter.add_pattern(Splitter::gpt2_pattern);
      byte_level = true;
    } else {
      unsupported("the pre-tokenizer ", quote(type));
    }
  });
  if (!byte_level) unsupported("a pre-tokenizer with no ByteLevel step");
}

void read_post_processor(const Json& component, TokenizerParts& parts) {
  for_each_step(component, "processors", [&](const std::string& type, const Json& step) {
    if (type == "ByteLevel") return;  // It only adjusts offsets.
    if (type != "TemplateProcessing") unsupported("the post-processor ", quote(type));
    std::vector<Token>* side = &parts.before_document;
    for (const Json& piece : step.at("single")) {
      if (piece.contains("Sequence")) {
        side = &parts.after_document;
        continue;
      }
      const auto name = piece.at("SpecialToken").at("id").get<std::string>();
      for (const Json& id : step.at("special_tokens").at(name).at("ids")) {
        side->push_back(token_id(id));
      }
    }
  });
}

void read_settings(const Json& root, const Amendments& amendments, TokenizerParts& parts) {
  read_model(field(root, "model"), parts);
  for_each_step(field(root, "normalizer"), "normalizers", [&](const std::string& type, auto&) {
    if (type != "NFC") unsupported("the normalizer ", quote(type));
    parts.nfc = true;
  });
  read_pre_tokenizer(field(root, "pre_tokenizer"), amendments, parts.splitter);
  read_post_processor(field(root, "post_processor"), parts);
  for_each_step(field(root, "decoder"), "decoders", [](const std::string& type, auto&) {
    if (type != "ByteLevel") unsupported("the decoder ", quote(type));
  });
  for (const Json& token : field(root, "added_tokens")) {
    parts.added_tokens.push_back({.id = token_id(field(token, "id")),
                                  .spelling = token.at("content").get<std::string>(),
                                  .special = flag(token, "special"),
                                  .normalized = flag(token, "normalized"),
                                  .single_word = flag(token, "single_word"),
                                  .lstrip = flag(token, "lstrip"),
                                  .rstrip = flag(token, "rstrip")});
  }
}

/// A listed token is new, or sets the flags of the same one.
void merge_added_tokens(const Amendments& amendments, TokenizerParts& parts) {
  std::map<Token, AddedToken> by_id;
  std::set<std::string> spellings;
  for (AddedToken& token : parts.added_tokens) {
    spellings.insert(token.spelling);
    by_id[token.id] = std::move(token);
  }
  const AddedToken* stranger = nullptr;
  for (const AddedToken& token : amendments.added_tokens) {
    const auto known = by_id.find(token.id);
    const std::string_view held =
        known == by_id.end() ? parts.tokens.bytes(token.id) : known->second.spelling;
    if (held == token.spelling || (held.empty() && spellings.insert(token.spelling).second)) {
      by_id[token.id] = token;
    } else if (!stranger) {
      stranger = &token;
    }
  }
  parts.added_tokens.clear();
  for (auto& [id, token] : by_id) parts.added_tokens.push_back(std::move(token));
  if (!stranger) return;
  notify(amendments.observer, "tokenizer_config.json has ", quote(stranger->spelling), " as token ",
         stranger->id, ", and tokenizer.json, which is used, does not; one may be another model's");
}

}  // namespace

TokenizerParts read_tokenizer_json(std::string_view json, const Amendments& amendments) {
  TokenizerParts parts;
  try {
    Json root;
    Reader reader(root, parts);
    Json::sax_parse(json::Input(json), &reader);
    read_settings(root, amendments, parts);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.NAME] CAUSE"
    damaged(quote(message.substr(message.find(' ') + 1)));
  }
  if (!amendments.added_tokens.empty()) merge_added_tokens(amendments, parts);
  return parts;
}

}  // namespace weir::text
