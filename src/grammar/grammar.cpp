#include "grammar/grammar.h"

#include <algorithm>
#include <bit>

#include "grammar/spelling.h"

namespace weir::grammar {
namespace {

constexpr std::size_t max_terms = 1 << 21;

std::uint64_t pack(Extent extent) { return std::uint64_t{extent.min} << 32 | extent.max; }
Extent unpack(std::uint64_t bits) {
  return {static_cast<std::uint32_t>(bits >> 32), static_cast<std::uint32_t>(bits)};
}

/// What is left of an extent after one more.
Extent after_one(Extent extent) {
  return {extent.min - (extent.min > 0), extent.max - (extent.max != unbounded)};
}

/// Whether a named member is still to be had.
bool is_open(const Members& members, std::uint64_t progress, std::size_t index) {
  return members.any_order ? (progress >> index & 1) == 0 : index >= progress;
}

std::uint32_t count_owed(const Members& members, std::uint64_t progress) {
  std::uint32_t owed = 0;
  for (std::size_t i = 0; i < members.named.size(); ++i) {
    owed += members.named[i].required && is_open(members, progress, i);
  }
  return owed;
}

}  // namespace

Grammar::Grammar() : nodes_{{{Kind::end}, false}, {{Kind::end, 1}, true}} { rehash(); }

Term Grammar::intern(const Node& added) {
  const Key& key = added.key;
  std::uint64_t hash = (std::uint64_t{key.a} << 32 | key.b) + static_cast<int>(key.kind);
  hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 + key.c;
  hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93 >> 32;
  for (;; ++hash) {
    Term& slot = table_[hash & (table_.size() - 1)];
    if (slot == Term::nothing) {
      if (nodes_.size() == max_terms) refuse("its grammar has grown too large");
      const Term term = slot = Term{static_cast<std::uint32_t>(nodes_.size())};
      nodes_.push_back(added);
      if (nodes_.size() * 2 > table_.size()) rehash();
      return term;
    }
    if (node(slot).key == key && (key.kind != Kind::bytes || first(slot) == added.first)) {
      return slot;
    }
  }
}

void Grammar::rehash() {
  table_.assign(std::bit_ceil(std::max<std::size_t>(1024, nodes_.size() * 3)), Term::nothing);
  std::vector<Node> old(nodes_.begin() + 2, nodes_.end());
  nodes_.resize(2);
  for (const Node& same : old) intern(same);
}

Term Grammar::collect(std::size_t keep, Term live) {
  // A term is younger than its parts, so one pass marks and one copies.
  std::vector<Node> old = nodes_;
  const auto parts = [](Key& key, auto visit) {
    const bool two =
        key.kind == Kind::sequence || key.kind == Kind::choice || key.kind == Kind::item;
    if (two || key.kind == Kind::repeat) visit(key.a);
    if (two || key.kind == Kind::set) visit(key.b);
    if (key.kind != Kind::item) return;
    auto [text, set] = unpack(key.c);
    visit(text);
    visit(set);
    key.c = pack({text, set});
  };
  std::vector<bool> needed(old.size());
  needed[id(live)] = true;
  for (std::size_t i = old.size(); i-- > keep;) {
    if (needed[i]) parts(old[i].key, [&](std::uint32_t part) { needed[part] = true; });
  }
  nodes_.resize(keep);
  rehash();
  std::vector<std::uint32_t> names(old.size());
  for (std::size_t i = 0; i < old.size(); ++i) {
    names[i] = i;
    if (i < keep || !needed[i]) continue;
    parts(old[i].key, [&](std::uint32_t& part) { part = names[part]; });
    names[i] = id(intern(old[i]));
  }
  spelt_.clear();
  for (Text& each : texts_) each.branches.assign(each.branches.size(), {});
  return Term{names[id(live)]};
}

Term Grammar::bytes(const ByteSet& set) {
  if (set.none()) return Term::nothing;
  return intern({{.kind = Kind::bytes, .c = std::hash<ByteSet>()(set)}, false, set});
}

Term Grammar::one_of(std::string_view letters) {
  ByteSet set;
  for (const std::uint8_t byte : letters) set.set(byte);
  return bytes(set);
}

Term Grammar::literal(std::string_view text) {
  Term term = Term::empty;
  for (std::size_t i = text.size(); i-- > 0;) term = sequence(one_of(text.substr(i, 1)), term);
  return term;
}

Term Grammar::sequence(Term head, Term tail) {
  if (head == Term::nothing || tail == Term::nothing) return Term::nothing;
  if (head == Term::empty) return tail;
  if (tail == Term::empty) return head;
  return intern({{Kind::sequence, id(head), id(tail)},
                 may_end(head) && may_end(tail),
                 may_end(head) ? first(head) | first(tail) : first(head)});
}

Term Grammar::sequence(std::initializer_list<Term> terms) {
  Term all = Term::empty;
  for (auto term = std::rbegin(terms); term != std::rend(terms); ++term) all = sequence(*term, all);
  return all;
}

void Grammar::flatten(Term term, std::vector<Term>& options) const {
  for (; node(term).key.kind == Kind::choice; term = Term{node(term).key.b}) {
    options.push_back(Term{node(term).key.a});
  }
  if (term != Term::nothing) options.push_back(term);
}

// A choice is a sorted chain, so that the same options always make the same term.
Term Grammar::choice(std::vector<Term> options) {
  if (options.size() == 1) return options[0];
  std::vector<Term> flat;
  for (const Term option : options) flatten(option, flat);
  std::sort(flat.begin(), flat.end());
  flat.erase(std::unique(flat.begin(), flat.end()), flat.end());
  Term chain = Term::nothing;
  for (const Term option : flat) {
    chain = chain == Term::nothing ? option
                                   : intern({{Kind::choice, id(option), id(chain)},
                                             may_end(option) || may_end(chain),
                                             first(option) | first(chain)});
  }
  return chain;
}

Term Grammar::repeat(Term term, Extent count) {
  if (count.empty()) return Term::nothing;
  if (count.max == 0 || term == Term::nothing) return count.min == 0 ? Term::empty : Term::nothing;
  return intern({{Kind::repeat, id(term), 0, pack(count)}, count.min == 0, first(term)});
}

Term Grammar::rule() {
  rules_.push_back(Term::nothing);
  return intern({{Kind::rule, static_cast<std::uint32_t>(rules_.size() - 1)}, false, ~ByteSet()});
}

void Grammar::define(Term rule, Term definition) { rules_[node(rule).key.a] = definition; }

// Texts.

bool Grammar::Text::fits(std::uint32_t state, Extent length) const {
  const std::uint32_t min = shortest[length.min * dfa.states().size() + state];
  return min != unbounded && min <= length.max;
}

Term Grammar::text(Dfa dfa, Extent length, Spelling spelling, Budget& budget) {
  if (dfa.empty() || length.empty()) return Term::nothing;
  const std::size_t count = dfa.states().size();
  std::vector<std::uint32_t> shortest = dfa.distances();
  for (std::size_t row = 0; row < length.min; ++row) {
    for (const Dfa::State& state : dfa.states()) {
      budget.spend(1 + state.edges.size() / 32);
      std::uint32_t min = unbounded;
      for (const Dfa::Edge& edge : state.edges) {
        min = std::min(min, shortest[row * count + edge.target]);
      }
      shortest.push_back(min + (min != unbounded));
    }
  }
  budget.spend(count);
  texts_.push_back({std::move(dfa), spelling, std::move(shortest)});
  texts_.back().branches.resize(count);
  return text_at(texts_.size() - 1, 0, length);
}

Term Grammar::shortened(Term text, std::uint32_t longest) {
  const Key key = node(text).key;
  if (key.kind != Kind::text) return text;
  return text_at(key.a, key.b, unpack(key.c) & Extent{.max = longest});
}

Term Grammar::text_at(std::uint32_t index, std::uint32_t state, Extent length) {
  Text& source = texts_[index];
  if (!source.fits(state, length)) return Term::nothing;
  ByteSet leads;
  for (const Text::Branch& branch : branches(source, state)) leads |= first(branch.spelt);
  if (length.max == 0 || leads.none()) return Term::empty;
  const bool accepts = length.min == 0 && source.dfa.states()[state].accepts;
  return intern({{Kind::text, index, state, pack(length)}, accepts, leads});
}

const std::vector<Grammar::Text::Branch>& Grammar::branches(Text& text, std::uint32_t state) {
  std::vector<Text::Branch>& known = text.branches[state];
  if (!known.empty()) return known;
  std::map<std::uint32_t, std::vector<Range>> by_target;
  for (const Dfa::Edge& edge : text.dfa.states()[state].edges) {
    by_target[edge.target].push_back(edge.letters);
  }
  for (auto& [target, ranges] : by_target) {
    const auto [entry, added] = spelt_.try_emplace({CharSet(std::move(ranges)), text.spelling});
    if (added) entry->second = spell(*this, entry->first.first, text.spelling);
    known.push_back({entry->second, target});
  }
  return known;
}

Grammar::Runs Grammar::runs(Term term, const CharSet& letters, const ByteSet& leads,
                            std::uint32_t horizon) {
  if ((first(term) & leads).none()) return {0, true};
  std::vector<Term> options;
  flatten(term, options);
  Runs best;
  for (Term head : options) {
    Term rest = Term::empty;
    for (;; head = Term{node(head).key.a}) {
      const Key key = node(head).key;
      const bool is_new_item = key.kind == Kind::item && Term{key.b} == Term::nothing;
      if (key.kind == Kind::sequence) {
        rest = sequence(Term{key.b}, rest);
      } else if (!is_new_item || may_end(Term{key.a})) {
        break;
      }
    }
    if (node(head).key.kind != Kind::text) continue;
    const Runs found = text_runs(node(head).key, letters, horizon);
    best.sure = std::max(best.sure, found.sure);
    best.exact = found.exact && options.size() == 1 && (first(rest) & leads).none();
  }
  return best;
}

Grammar::Runs Grammar::text_runs(const Key& key, const CharSet& letters,
                                 std::uint32_t horizon) const {
  const Text& source = texts_[key.a];
  const std::vector<Dfa::State>& states = source.dfa.states();
  Extent length = unpack(key.c);
  std::vector<std::uint32_t> now{key.b};  // Where the runs of `sure` letters lead.
  for (std::uint32_t sure = 0;; ++sure) {
    if (length.max == 0 || sure == horizon) return {sure, length.max == 0};
    length = after_one(length);
    std::vector<std::uint32_t> next;
    for (const std::uint32_t state : now) {
      auto edge = states[state].edges.begin();
      const auto end = states[state].edges.end();
      for (const Range& range : letters.ranges()) {
        for (char32_t letter = range.first; letter <= range.last; letter = edge->letters.last + 1) {
          while (edge != end && edge->letters.last < letter) ++edge;
          if (edge == end || edge->letters.first > letter || !source.fits(edge->target, length)) {
            return {sure};
          }
          next.push_back(edge->target);
        }
      }
    }
    std::sort(next.begin(), next.end());
    next.erase(std::unique(next.begin(), next.end()), next.end());
    if (next == now) {
      if (length.max == unbounded) return {unbounded, true};
      if (std::ranges::all_of(now, [&](std::uint32_t state) { return states[state].accepts; })) {
        return {unpack(key.c).max, true};
      }
    }
    now = std::move(next);
  }
}

// Members.

Term Grammar::members(Members members) {
  const auto absent = [](const Members::Member& member) { return member.term == Term::nothing; };
  for (const Members::Member& member : members.named) {
    if (member.required && absent(member)) return Term::nothing;
  }
  std::erase_if(members.named, absent);
  members.any_order &= members.named.size() <= 64;
  const bool barren = members.named.empty() && members.other == Term::nothing;
  if (std::max(members.size.min, count_owed(members, 0)) > (barren ? 0 : members.size.max)) {
    return Term::nothing;
  }
  members_.push_back(std::move(members));
  return members_at(members_.size() - 1, 0, 0);
}

Term Grammar::members_at(std::uint32_t index, std::uint32_t count, std::uint64_t progress) {
  const Members& all = members_[index];
  if (all.size.max == unbounded) count = std::min(count, 1U);  // So that states come back.
  ByteSet leads = first(all.other);
  for (std::size_t i = 0; i < all.named.size(); ++i) {
    if (is_open(all, progress, i)) leads |= first(all.named[i].term);
  }
  if (leads.none() || count == all.size.max) return Term::empty;
  if (count > 0 && all.separator != Term::empty) leads = first(all.separator);
  const bool whole = count >= all.size.min && count_owed(all, progress) == 0;
  return intern({{Kind::members, index, count, progress}, whole, leads});
}

void Grammar::derive_members(const Key& key, Term rest, std::uint8_t byte, Budget& budget) {
  const Members& all = members_[key.a];
  const auto go = [&](Term member, std::uint64_t progress) {
    budget.spend(all.named.size() / 32);
    const Term after = sequence({member, members_at(key.a, key.b + 1, progress), rest});
    derive(sequence(key.b > 0 ? all.separator : Term::empty, after), Term::empty, byte, budget);
  };
  const std::uint32_t owed = count_owed(all, key.c);
  const bool spare_room = key.b + owed < all.size.max;
  for (std::size_t i = 0; i < all.named.size(); ++i) {
    if (!is_open(all, key.c, i)) continue;
    const auto [member, required] = all.named[i];
    if (required || spare_room) go(member, all.any_order ? key.c | std::uint64_t{1} << i : i + 1);
    if (required && !all.any_order) return;
  }
  if (spare_room && owed == 0) go(all.other, all.any_order ? key.c : all.named.size());
}

// Derivatives.

void Grammar::derive(Term term, Term rest, std::uint8_t byte, Budget& budget) {
  while (first(term)[byte]) {
    budget.spend(1);
    const Key key = node(term).key;  // A copy, since the pool grows.
    const Term a{key.a};
    const Term b{key.b};
    switch (key.kind) {
      case Kind::end:
      case Kind::set: return;
      case Kind::bytes: found_.push_back(rest); return;
      case Kind::sequence:
        if (first(a)[byte]) derive(a, sequence(b, rest), byte, budget);
        term = may_end(a) ? b : Term::nothing;
        break;
      case Kind::choice:
        derive(a, rest, byte, budget);
        term = b;
        break;
      case Kind::repeat:
        rest = sequence(repeat(a, after_one(unpack(key.c))), rest);
        term = a;
        break;
      case Kind::rule: term = rules_[key.a]; break;
      case Kind::text:
        for (const auto [spelt, target] : branches(texts_[key.a], key.b)) {
          if (!first(spelt)[byte]) continue;
          const Term after = sequence(text_at(key.a, target, after_one(unpack(key.c))), rest);
          if (after != Term::nothing) derive(spelt, after, byte, budget);
        }
        return;
      case Kind::members: derive_members(key, rest, byte, budget); return;
      case Kind::item: derive_item(key, rest, byte, budget); return;
    }
  }
}

Term Grammar::derivative(Term term, std::uint8_t byte, Budget& budget, bool remembers) {
  const std::size_t outer = found_.size();  // An item takes derivatives of its own.
  remembers_ = remembers;
  derive(term, Term::empty, byte, budget);
  if (found_.size() <= outer + 1) {
    const Term only = found_.size() == outer ? Term::nothing : found_.back();
    found_.resize(outer);
    return only;
  }

  // Parses that are at the same place go on as one, above a choice of their stacks. Otherwise each
  // level of an ambiguous recursion would double their number.
  std::vector<Term> parses;
  for (const Term each : std::span(found_).subspan(outer)) flatten(each, parses);
  found_.resize(outer);
  budget.spend(4 * parses.size());
  std::map<Term, std::vector<Term>> stacks;
  for (const Term parse : parses) {
    const Key key = node(parse).key;
    const bool split = key.kind == Kind::sequence;
    stacks[split ? Term{key.a} : parse].push_back(split ? Term{key.b} : Term::empty);
  }
  parses.clear();
  for (auto& [head, tails] : stacks) parses.push_back(sequence(head, choice(std::move(tails))));
  return choice(std::move(parses));
}

}  // namespace weir::grammar
