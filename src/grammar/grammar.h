// A grammar is a pool of terms, each a set of byte strings. Reading a byte turns a term into
// another, its derivative: whatever may follow that byte. So a parser's whole state, its stack
// included, is one term; and equal terms are stored once, so a state that comes back is recognised.
#pragma once

#include <bitset>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/dfa.h"
#include "grammar/shape.h"

namespace weir::grammar {

using ByteSet = std::bitset<256>;

/// Every term but `nothing` holds a string, so a text that has been read so far can be finished.
enum class Term : std::uint32_t {
  nothing,  ///< No string at all.
  empty,    ///< The empty string.
};

constexpr std::uint32_t id(Term term) { return static_cast<std::uint32_t>(term); }

/// How characters become bytes.
enum class Spelling {
  raw,        ///< UTF-8.
  json,       ///< The inside of a JSON string.
  canonical,  ///< The same, with one way to write each character.
};

/// The parts of an object, or of a call. None of its terms may hold the empty string.
struct Members {
  struct Member {
    Term term;
    bool required;
  };
  std::vector<Member> named;   ///< Each is written at most once.
  Term other = Term::nothing;  ///< Any number of these, once the required ones are written.
  Term separator = Term::empty;
  Extent size;             ///< Its `min` is 0 or 1.
  bool any_order = false;  ///< For up to 64 named members. Otherwise: as listed, then the others.
};

/// Items of which no two have the same text. None of its terms may hold the empty string.
struct Distinct {
  std::vector<Term> items;  ///< By position. The last is for all later ones too.
  Term separator;
  Extent length;  ///< Its `min` is at least 1.

  Term item(std::size_t index) const { return items[std::min(index, items.size() - 1)]; }
};

class Grammar {
 public:
  Grammar();

  Term bytes(const ByteSet& set);  ///< One byte of these.
  Term one_of(std::string_view letters);
  Term literal(std::string_view text);
  Term sequence(Term head, Term tail);
  Term sequence(std::initializer_list<Term> terms);
  Term choice(std::vector<Term> options);
  Term optional(Term term) { return choice({Term::empty, term}); }
  Term repeat(Term term, Extent count);  ///< `term` may not hold the empty string.
  Term members(Members members);
  /// Each item within the least length must hold more strings than there are items before it.
  Term distinct(Distinct set);

  /// The strings of `dfa` that have such a length in characters.
  Term text(Dfa dfa, Extent length, Spelling spelling, Budget& budget);
  /// The strings of a term that `text` gave which have at most so many characters.
  Term shortened(Term text, std::uint32_t longest);

  /// A term that stands for one that is defined later, for recursion. Its definition must hold a
  /// string, must not hold the empty one, and must not begin with the rule itself.
  Term rule();
  void define(Term rule, Term definition);

  /// Whether the term holds the empty string.
  bool may_end(Term term) const { return node(term).may_end; }

  /// Every byte that the term may begin with, and perhaps more.
  const ByteSet& first(Term term) const { return node(term).first; }

  /// Only if it `remembers` does a set learn what its items were. Otherwise many texts lead to one
  /// term, which may let the item that is being read come again.
  Term derivative(Term term, std::uint8_t byte, Budget& budget, bool remembers = false);
  bool has_sets() const { return !sets_.empty(); }

  /// Whether the term holds at least so many strings.
  bool holds(Term term, std::size_t count, Budget& budget);

  /// What is known, without deriving, of the runs of some characters that a term may begin with.
  struct Runs {
    std::uint32_t sure = 0;  ///< It may begin with any run of up to this many.
    bool exact = false;      ///< And with no longer one.
  };

  /// `letters` must stand for themselves in JSON, and begin with `leads`. `sure` is followed no
  /// further than `horizon`, unless it is plain to see.
  Runs runs(Term term, const CharSet& letters, const ByteSet& leads, std::uint32_t horizon);

  std::size_t size() const { return nodes_.size(); }

  /// Drops every term that was made after the first `keep`, but for what `live` needs.
  /// Returns the new name of `live`.
  Term collect(std::size_t keep, Term live);

 private:
  enum class Kind : std::uint8_t {
    end,
    bytes,
    sequence,
    choice,
    repeat,
    rule,
    text,
    members,
    set,
    item
  };

  /// bytes: the set's hash in `c`. sequence, choice: terms `a` and `b`. repeat: term `a`, extent
  /// `c`. rule: index `a`. text: index `a`, state `b`, extent `c`. members: index `a`, count `b`,
  /// and in `c` a bit for each that was written, or the index of the next.
  ///
  /// set, which is only ever part of an item: index `a`, the term `b` of the items so far, and
  /// their count `c`. item: what is left of it in `a`, and of those that it may not be in `b`; in
  /// `c`, its text so far above its set.
  struct Key {
    Kind kind;
    std::uint32_t a = 0;
    std::uint32_t b = 0;
    std::uint64_t c = 0;
    bool operator==(const Key&) const = default;
  };
  struct Node {
    Key key;
    bool may_end;
    ByteSet first;
  };

  struct Text {
    struct Branch {
      Term spelt;  ///< The characters that lead to `target`.
      std::uint32_t target;
    };
    Dfa dfa;
    Spelling spelling;
    /// [least][state]: the shortest string from the state that has at least `min` characters.
    std::vector<std::uint32_t> shortest;
    std::vector<std::vector<Branch>> branches;  ///< By state; each is made when first needed.

    bool fits(std::uint32_t state, Extent length) const;
  };

  const Node& node(Term term) const { return nodes_[static_cast<std::size_t>(term)]; }
  Term intern(const Node& added);
  void rehash();
  void flatten(Term term, std::vector<Term>& options) const;

  Term text_at(std::uint32_t index, std::uint32_t state, Extent length);
  const std::vector<Text::Branch>& branches(Text& text, std::uint32_t state);
  Runs text_runs(const Key& key, const CharSet& letters, std::uint32_t horizon) const;
  Term members_at(std::uint32_t index, std::uint32_t count, std::uint64_t progress);

  Term next_item(std::uint32_t index, Term seen, std::uint32_t count, Budget& budget);
  Term item_at(Term left, Term banned, Term text, Term set, Budget& budget);
  bool exceeds(Term term, Term finite, Budget& budget);
  std::string spelling_of(Term text) const;

  /// Adds to `found_` the derivatives of `term`, each followed by `rest`.
  void derive(Term term, Term rest, std::uint8_t byte, Budget& budget);
  void derive_members(const Key& key, Term rest, std::uint8_t byte, Budget& budget);
  void derive_item(const Key& key, Term rest, std::uint8_t byte, Budget& budget);

  std::vector<Node> nodes_;
  std::vector<Term> table_;  ///< Open addressing; `nothing` marks a free slot.
  std::vector<Term> rules_;
  std::deque<Text> texts_;
  std::deque<Members> members_;
  std::deque<Distinct> sets_;
  std::map<std::pair<CharSet, Spelling>, Term> spelt_;
  std::vector<Term> found_;
  bool remembers_ = false;  ///< Of the derivative that is being taken.
};

}  // namespace weir::grammar
