#include "text/tokenizer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "text/nfc.h"
#include "text/tokenizer_parts.h"

namespace weir::text {

struct Tokenizer::Tables {
  explicit Tables(TokenizerParts parts);

  TokenTable tokens;
  MergeTable merges;
  std::array<std::optional<Token>, 256> byte_tokens;
  AddedTokenFinder before_normalising;
  AddedTokenFinder after_normalising;
  std::vector<bool> control;  ///< By id.
  std::vector<bool> special;
  Splitter splitter;
  bool nfc;
  bool ignore_merges;
  std::vector<Token> before_document;
  std::vector<Token> after_document;

 private:
  void add(std::vector<AddedToken> added_tokens);
};

Tokenizer::Tables::Tables(TokenizerParts parts)
    : tokens(std::move(parts.tokens)),
      splitter(std::move(parts.splitter)),
      nfc(parts.nfc),
      ignore_merges(parts.ignore_merges),
      before_document(std::move(parts.before_document)),
      after_document(std::move(parts.after_document)) {
  if (tokens.size() == 0) fail(ErrorKind::bad_model, "the tokenizer has no vocabulary");
  tokens.build_index();
  for (int byte = 0; byte < 256; ++byte) {
    byte_tokens[byte] = tokens.find(std::string(1, static_cast<char>(byte)));
  }
  control.resize(tokens.size());
  for (const AddedToken& token : parts.added_tokens) {
    if (token.id < tokens.size()) control[token.id] = token.is_control();
  }
  merges = MergeTable(parts.merges, tokens, control);
  add(std::move(parts.added_tokens));

  for (const auto* frame : {&before_document, &after_document}) {
    for (const Token token : *frame) {
      if (!tokens.bytes(token).empty()) continue;
      fail(ErrorKind::bad_model, "the tokenizer frames text with the id ", token,
           ", which has no token");
    }
  }
}

void Tokenizer::Tables::add(std::vector<AddedToken> added_tokens) {
  for (const AddedToken& token : added_tokens) tokens.add_unindexed(token.id, token.spelling);
  control.resize(tokens.size());
  special.resize(tokens.size());

  std::vector<AddedToken> before;
  std::vector<AddedToken> after;
  for (AddedToken& token : added_tokens) {
    if (valid_prefix(token.spelling) < token.spelling.size()) {
      fail(ErrorKind::bad_model, "the added token ", token.id, " is not UTF-8");
    }
    control[token.id] = token.is_control();
    special[token.id] = token.special;
    // Control tokens are found first whatever their flag says, while it is known who wrote each
    // byte, and so that normalising cannot make one.
    const bool late = token.normalized && !token.is_control();
    if (std::string storage; late && nfc) token.spelling = to_nfc(token.spelling, storage);
    (late ? after : before).push_back(std::move(token));
  }
  before_normalising = AddedTokenFinder(std::move(before));
  after_normalising = AddedTokenFinder(std::move(after));
}

namespace {

/// Where in the output a short piece was last written. Most of a text's words have come before.
class RecentPieces {
 public:
  struct Entry {
    std::array<char, 23> bytes;
    std::uint8_t size;
    std::uint32_t begin;
    std::uint32_t end;

    std::string_view piece() const { return {bytes.data(), size}; }
  };

  explicit RecentPieces(std::size_t text_size)
      : entries_(std::bit_floor(std::clamp<std::size_t>(text_size / 16, 1, 1 << 14))) {}

  /// The entry that has the piece or is to take it. Null if it is not worth one.
  Entry* entry_for(std::string_view piece) {
    if (piece.size() < 2 || piece.size() > sizeof(Entry::bytes)) return nullptr;
    return &entries_[std::hash<std::string_view>()(piece) & (entries_.size() - 1)];
  }

 private:
  std::vector<Entry> entries_;
};

/// One call of `encode`: the stages, from the whole text down to a piece.
class Encoder {
 public:
  static void encode(const Tokenizer::Tables& tables, std::string_view text,
                     std::span<const Span> user_spans, std::vector<Token>& out) {
    if (text.size() > INT32_MAX) fail(ErrorKind::invalid_argument, "the text is over 2 GiB");
    Encoder(tables, text.size(), out)
        .around_added_tokens(tables.before_normalising, text, user_spans, &Encoder::encode_bytes);
  }

 private:
  Encoder(const Tokenizer::Tables& tables, std::size_t text_size, std::vector<Token>& out)
      : tables_(tables), merger_(tables.merges), recent_(text_size), out_(out) {}

  void around_added_tokens(const AddedTokenFinder& finder, std::string_view text,
                           std::span<const Span> user_spans,
                           void (Encoder::*encode_between)(std::string_view)) {
    std::size_t done = 0;
    while (const auto match = finder.next(text, done, user_spans)) {
      (this->*encode_between)(text.substr(done, match->span.begin - done));
      out_.push_back(match->token);
      done = match->span.end;
    }
    (this->*encode_between)(text.substr(done));
  }

  void encode_bytes(std::string_view text) {
    while (!text.empty()) {
      std::string_view valid = text.substr(0, valid_prefix(text));
      if (valid.empty()) {
        push_byte(text[0], out_);
        text.remove_prefix(1);
        continue;
      }
      text.remove_prefix(valid.size());
      if (tables_.nfc) valid = to_nfc(valid, normalised_);
      around_added_tokens(tables_.after_normalising, valid, {}, &Encoder::encode_normalised);
    }
  }

  void encode_normalised(std::string_view text) {
    if (text.empty()) return;
    tables_.splitter.split(text, [this](std::string_view piece) { recall_or_encode(piece); });
  }

  void recall_or_encode(std::string_view piece) {
    RecentPieces::Entry* entry = recent_.entry_for(piece);
    if (!entry) return encode_piece(piece);
    if (entry->piece() == piece) {
      for (std::uint32_t at = entry->begin; at != entry->end; ++at) out_.push_back(out_[at]);
      return;
    }
    entry->size = static_cast<std::uint8_t>(piece.copy(entry->bytes.data(), piece.size()));
    entry->begin = static_cast<std::uint32_t>(out_.size());
    encode_piece(piece);
    entry->end = static_cast<std::uint32_t>(out_.size());
  }

  void encode_piece(std::string_view piece) {
    if (tables_.ignore_merges) {
      const auto whole = tables_.tokens.find(piece);
      if (whole && !tables_.control[*whole]) return out_.push_back(*whole);
    }
    unmerged_.clear();
    unmerged_.reserve(piece.size());
    for (const char byte : piece) push_byte(byte, unmerged_);
    merger_.merge(unmerged_, out_);
  }

  /// SmolLM2 has no token for a few bytes, and the `tokenizers` library leaves those out.
  void push_byte(char byte, std::vector<Token>& to) const {
    if (const auto token = tables_.byte_tokens[static_cast<unsigned char>(byte)]) {
      to.push_back(*token);
    }
  }

  const Tokenizer::Tables& tables_;
  Merger merger_;
  RecentPieces recent_;
  std::string normalised_;
  std::vector<Token> unmerged_;
  std::vector<Token>& out_;
};

}  // namespace

Tokenizer Tokenizer::from_json(std::string_view tokenizer_json, const Amendments& amendments) {
  return Tokenizer(std::make_shared<const Tables>(read_tokenizer_json(tokenizer_json, amendments)));
}

Tokenizer::Tokenizer(const Vocabulary& vocabulary)
    : tables_(std::make_shared<const Tables>(read_vocabulary(vocabulary))) {}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  Encoder::encode(*tables_, text, {}, tokens);
  return tokens;
}

std::vector<Token> Tokenizer::encode(const MarkedText& text) const {
  std::vector<Token> tokens;
  Encoder::encode(*tables_, text.bytes(), text.user_spans(), tokens);
  return tokens;
}

std::vector<Token> Tokenizer::encode_document(std::string_view text) const {
  std::vector<Token> tokens = tables_->before_document;
  Encoder::encode(*tables_, text, {}, tokens);
  tokens.insert(tokens.end(), tables_->after_document.begin(), tables_->after_document.end());
  return tokens;
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += bytes(token);
  return text;
}

int Tokenizer::size() const { return tables_->tokens.size(); }

bool Tokenizer::contains(Token token) const { return !bytes(token).empty(); }

std::string_view Tokenizer::bytes(Token token) const { return tables_->tokens.bytes(token); }

std::optional<Token> Tokenizer::find(std::string_view bytes) const {
  if (const auto token = tables_->before_normalising.find(bytes)) return token;
  if (const auto token = tables_->after_normalising.find(bytes)) return token;
  return tables_->tokens.find(bytes);
}

bool Tokenizer::is_control(Token token) const { return contains(token) && tables_->control[token]; }

bool Tokenizer::is_special(Token token) const { return contains(token) && tables_->special[token]; }

}  // namespace weir::text
