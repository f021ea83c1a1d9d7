#include "engine/cache/tree.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/integers.h"

namespace weir::engine {
namespace {

using ops::page_size;

constexpr std::uint64_t max_evicted_weight = 8 << 20;  // Two million tokens.

int first_page(const Node& node) { return node.start / page_size; }
int page_count(const Node& node) { return divide_up(node.end(), page_size) - first_page(node); }

std::uint64_t weight(const Node& node) {
  return 2 * sizeof(Node) + node.tokens.size() * sizeof(Token);
}

/// Children before their parents. A tree may be as deep as a context is long, so nothing recurses.
std::vector<Node*> all_below(const Node& root) {
  std::vector<Node*> nodes;
  for (std::size_t next = 0; next <= nodes.size(); ++next) {
    const Node& parent = next == 0 ? root : *nodes[next - 1];
    for (const auto& [token, child] : parent.children) nodes.push_back(child.get());
  }
  std::ranges::reverse(nodes);
  return nodes;
}

void erase(Node& node) {
  const Token key = node.tokens.front();
  node.parent->children.erase(key);
}

void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(std::string("the cache's tree breaks a rule: ") + rule);
}

}  // namespace

int Node::resident_children() const {
  return static_cast<int>(
      std::ranges::count_if(children, [](const auto& child) { return child.second->resident(); }));
}

Tree::~Tree() {
  for (const auto& [salt, root] : roots_) {
    for (Node* node : all_below(root)) node->children.clear();
  }
}

Tree::Path Tree::walk(Prefix prefix) const {
  Path path;
  const auto root = roots_.find(prefix.salt);
  if (root == roots_.end()) return path;
  for (const Node* node = &root->second;
       path.common == node->end() && node->end() < prefix.size();) {
    const auto rest = prefix.tokens.subspan(path.common);
    const auto child = node->children.find(rest.front());
    if (child == node->children.end()) break;
    node = path.nodes.emplace_back(child->second.get());
    path.common += static_cast<int>(std::ranges::mismatch(rest, node->tokens).in1 - rest.begin());
  }
  return path;
}

Match Tree::find(Prefix prefix, int limit) const {
  const Path path = walk(prefix);
  if (path.nodes.empty()) return {};
  const Node& last = *path.nodes.back();
  Match match{.common = path.common, .parts = path.common < last.end() || !last.children.empty()};
  limit = std::min(limit, path.common);
  for (const Node* node : path.nodes) {
    if (!memory_.recurrent()) {
      match.unevicted = limit;
      if (node->resident()) match.tokens = std::min(node->end(), limit);
    } else if (node->end() <= limit && node->had_snapshot) {
      match.unevicted = node->end();
      if (!node->has_snapshot()) continue;
      match.tokens = node->end();
      match.snapshot = node->snapshot;
    }
  }
  for (const Node* node : path.nodes) {
    if (node->start >= match.tokens) break;
    match.pages.resize(first_page(*node));
    match.pages.insert(match.pages.end(), node->pages.begin(), node->pages.end());
  }
  match.pages.resize(divide_up(match.tokens, page_size));
  return match;
}

void Tree::resume(Prefix prefix, const Match& match, int lost) {
  lost_ += lost;
  if (match.unevicted == 0) return;
  ++clock_;
  const Path path = walk(prefix.first(match.unevicted));
  for (Node* node : path.nodes) touch(*node);
  if (!path.nodes.empty()) ++path.nodes.back()->resumes;
}

Node& Tree::insert(Prefix prefix, std::span<std::int32_t> pages, int snapshot,
                   std::uint64_t author) {
  ++clock_;
  Path path = walk(prefix);
  if (!path.nodes.empty() && path.common < path.nodes.back()->end()) {
    path.nodes.back() = &split(*path.nodes.back(), path.common);
  }
  if (path.common < prefix.size()) {
    Node& parent = path.nodes.empty() ? roots_[prefix.salt] : *path.nodes.back();
    const auto rest = prefix.tokens.subspan(path.common);
    auto& child = parent.children[rest.front()] = std::make_unique<Node>();
    *child = {.parent = &parent, .start = path.common, .tokens = {rest.begin(), rest.end()}};
    path.nodes.push_back(child.get());
  }
  // From the end, so that a page which several nodes meet in is settled by the last of them.
  for (auto at = path.nodes.rbegin(); at != path.nodes.rend(); ++at) {
    Node* node = *at;
    if (!node->resident()) node->author = author;
    share_pages(*node, pages, prefix.size());
    touch(*node);
  }
  if (Node& last = *path.nodes.back(); snapshot != ops::no_slot && !last.has_snapshot()) {
    memory_.slots.hold(snapshot, Holder::cache);
    last.snapshot = snapshot;
    last.had_snapshot = true;
    last.snapshot_author = author;
  }
  return *path.nodes.back();
}

void Tree::set_awaited(Prefix prefix, bool awaited) {
  const Path path = walk(prefix);
  for (Node* node : path.nodes) {
    if (node->end() <= path.common) node->awaited = awaited;
  }
}

/// Leaves the node and a sequence that passes through it with one copy of each page.
void Tree::share_pages(Node& node, std::span<std::int32_t> pages, int length) {
  const auto own = pages.subspan(first_page(node), page_count(node));
  if (!node.resident()) {
    node.pages.assign(own.begin(), own.end());
    for (const int page : node.pages) memory_.pages.hold(page, Holder::cache);
  }
  const auto replace = [&](std::int32_t& page, int with, Holder holder) {
    memory_.pages.hold(with, holder);
    memory_.pages.drop(std::exchange(page, with), holder);
  };
  for (int i = 0; i < std::ssize(own); ++i) {
    if (own[i] == node.pages[i]) continue;
    if ((first_page(node) + i + 1) * page_size <= node.end()) {
      replace(own[i], node.pages[i], Holder::request);
    } else if (length > node.end()) {
      replace(node.pages[i], own[i], Holder::cache);
    }
  }
}

/// Returns the new node that ends at `position`. The old one is its only child.
Node& Tree::split(Node& node, int position) {
  const auto cut = node.tokens.begin() + (position - node.start);
  std::unique_ptr<Node>& place = node.parent->children.at(node.tokens.front());
  auto head = std::make_unique<Node>();
  *head = {.parent = node.parent,
           .start = node.start,
           .tokens = {node.tokens.begin(), cut},
           .author = node.author,
           .used = node.used,
           .lost = node.lost,
           .awaited = node.awaited};
  node.tokens = {cut, node.tokens.end()};
  node.start = position;
  node.parent = head.get();
  if (node.resident()) {
    head->pages.assign(node.pages.begin(), node.pages.begin() + page_count(*head));
    node.pages.erase(node.pages.begin(), node.pages.end() - page_count(node));
    if (position % page_size != 0) memory_.pages.hold(node.pages.front(), Holder::cache);
  }
  head->children[node.tokens.front()] = std::move(place);
  return *(place = std::move(head));
}

void Tree::touch(Node& node) const {
  node.used = clock_;
  node.lost = lost_;
}

void Tree::commit(Prefix prefix) {
  const Path path = walk(prefix);
  for (Node* node : path.nodes) {
    if (node->end() <= path.common) node->author = node->snapshot_author = 0;
  }
}

void Tree::withdraw(Prefix prefix, std::uint64_t author) {
  const Path path = walk(prefix);
  for (auto at = path.nodes.rbegin(); at != path.nodes.rend(); ++at) {
    Node* node = *at;
    if (node->snapshot_author == author) {
      drop_snapshot(*node);
      node->had_snapshot = false;
    }
    // What another request has built on is now that request's.
    if (node->author == author && node->has_snapshot()) node->author = node->snapshot_author;
    for (const auto& [token, child] : node->children) {
      if (node->author == author && child->resident()) node->author = child->author;
    }
    const bool useless = memory_.recurrent() && !node->has_snapshot() && !node->resident_children();
    if (node->author == author || useless) drop_pages(*node);
    if (node->author == author && node->children.empty()) erase(*node);
  }
  const auto root = roots_.find(prefix.salt);
  if (root != roots_.end() && root->second.children.empty()) roots_.erase(root);
}

void Tree::evict(Node& node, std::uint64_t bytes) {
  if (memory_.recurrent()) {
    drop_snapshot(node);
    prune(&node);
  } else {
    const auto pages = static_cast<int>(divide_up(bytes, memory_.pages.unit()));
    const int keep = (divide_up(node.end(), page_size) - pages) * page_size;
    if (keep > node.start) split(node, keep);
    drop_pages(node);
  }
  if (evicted_weight_ > max_evicted_weight) forget_old_nodes();
}

/// KV that leads to no snapshot cannot be resumed from.
void Tree::prune(Node* node) {
  for (; node->parent && !node->has_snapshot() && !node->resident_children(); node = node->parent) {
    drop_pages(*node);
  }
}

void Tree::drop_pages(Node& node) {
  for (const int page : std::exchange(node.pages, {})) memory_.pages.drop(page, Holder::cache);
  evicted_weight_ += weight(node);
}

void Tree::drop_snapshot(Node& node) {
  if (node.has_snapshot()) memory_.slots.drop(node.snapshot, Holder::cache);
  node.snapshot = ops::no_slot;
}

/// Halves what evicted nodes take. A node was used no later than its parent, so leaves go first.
void Tree::forget_old_nodes() {
  std::vector<Node*> evicted;
  evicted_weight_ = 0;
  for (const auto& [salt, root] : roots_) {
    for (Node* node : all_below(root)) {
      if (node->resident()) continue;
      evicted.push_back(node);
      evicted_weight_ += weight(*node);
    }
  }
  std::ranges::stable_sort(evicted, {}, &Node::used);
  for (Node* node : evicted) {
    if (evicted_weight_ <= max_evicted_weight / 2) break;
    evicted_weight_ -= weight(*node);
    erase(*node);
  }
  std::erase_if(roots_, [](const auto& root) { return root.second.children.empty(); });
}

void Tree::check(std::span<Pool::Holds> pages, std::span<Pool::Holds> slots) const {
  constexpr int holder = static_cast<int>(Holder::cache);
  for (const auto& [salt, root] : roots_) {
    for (const Node* below : all_below(root)) {
      const Node& node = *below;
      const Node& parent = *node.parent;
      require(!node.tokens.empty() && node.start == parent.end(), "a node follows its parent");
      require(parent.children.at(node.tokens.front()).get() == &node, "its parent leads to it");
      require(!parent.parent || node.used <= parent.used, "it is used no later than its parent");
      require(node.resident() || !node.has_snapshot(), "a snapshot has its pages");
      if (!node.resident()) continue;
      require(!parent.parent || parent.resident(), "a resident node has a resident parent");
      require(std::ssize(node.pages) == page_count(node), "its pages cover its tokens");
      require(!memory_.recurrent() || node.has_snapshot() || node.resident_children() > 0,
              "pages lead to a snapshot");
      for (const int page : node.pages) ++pages[page][holder];
      if (node.has_snapshot()) ++slots[node.snapshot][holder];
    }
  }
}

}  // namespace weir::engine
