#include "model/mixers/ngrams.h"

#include <algorithm>

#include "base/integers.h"

namespace weir::model {
namespace {

constexpr std::size_t history_bytes = 256;
static_assert(history_bytes >= checkpoint::max_ngram * sizeof(Token));

ops::NgramInjection shape_of(const checkpoint::Config& config,
                             const checkpoint::NgramConfig& table) {
  return {.taps = table.taps, .dilation = table.longest(), .z = {.width = config.residual_width()}};
}

}  // namespace

MixerSizes NgramMixer::sizes(const checkpoint::Config& config,
                             const checkpoint::NgramConfig& table) {
  return {
      .slot_bytes = history_bytes + round_up(shape_of(config, table).state_bytes(), history_bytes),
      .scratch_width = table.width() + config.hidden + 2 * config.residual_width(),
      .log_width = config.residual_width()};
}

NgramMixer::NgramMixer(const MixerParts& parts, const checkpoint::NgramConfig& table)
    : device_(parts.device),
      config_(table),
      table_(parts.weights.tables.at(table.layer)),
      key_proj_(parts.weights.matrix(parts.prefix + "ple.key_proj")),
      value_proj_(parts.weights.matrix(parts.prefix + "ple.value_proj")),
      histories_(parts.slots),
      fixed_(shape_of(parts.config, table)) {
  const auto norm = [&](const char* name) {
    return ops::Norm{parts.weights.vector(parts.prefix + name), parts.config.epsilon,
                     parts.config.residual.streams};
  };
  fixed_.key_norm = norm("ple.norm_key");
  fixed_.query_norm = norm("ple.norm_query");
  fixed_.conv_norm = norm("ple.norm_conv");
  fixed_.conv = parts.weights.vector(parts.prefix + "ple.conv1d");
  fixed_.states = {parts.slots.base + history_bytes, parts.slots.stride};
  if (const std::size_t rows = parts.logged_rows; rows > 0)
    log_ = device_.allocate<float>(rows * fixed_.z.width);
}

std::vector<Token> NgramMixer::read_history(const ops::Segment& segment) const {
  std::vector<Token> tokens(config_.longest() - 1, config_.boundary);
  if (segment.state_from != ops::no_slot) {
    device_.download(histories_[segment.state_from], std::as_writable_bytes(std::span(tokens)));
  }
  return tokens;
}

void NgramMixer::commit_history(std::span<const ops::Segment> segments) const {
  for (const ops::Segment& segment : segments) {
    if (segment.state_to == ops::no_slot) continue;
    const std::span tokens = tokens_.at(segment.first_row);
    device_.upload(std::as_bytes(tokens.subspan(segment.rows, config_.longest() - 1)),
                   histories_[segment.state_to]);
  }
}

void NgramMixer::look_ahead(std::span<const ops::Segment> segments, std::span<const Token> tokens) {
  const int longest = config_.longest();
  const std::size_t heads = config_.heads.size() / (longest - 1);
  tokens_.clear();
  rows_.clear();
  for (const ops::Segment& segment : segments) {
    std::vector<Token>& all = tokens_[segment.first_row] = read_history(segment);
    std::ranges::copy(tokens.subspan(segment.first_row, segment.rows), std::back_inserter(all));
    for (int t = longest - 1; t < std::ssize(all); ++t) {
      std::uint64_t hash = all[t] * config_.multipliers[0];
      bool is_cut = false;
      for (int back = 1; back < longest; ++back) {
        is_cut |= all[t - back] == config_.boundary;
        hash ^= (is_cut ? config_.boundary : all[t - back]) * config_.multipliers[back];
        for (const auto [rows, first_row] :
             std::span(config_.heads).subspan((back - 1) * heads, heads)) {
          rows_.push_back(first_row + static_cast<int>(hash % rows));
          table_->expect(rows_.back(), 1);
        }
      }
    }
  }
}

void NgramMixer::read_rows(ops::Rows out) const {
  const std::size_t width = config_.row_width;
  std::vector<float> host(out.width);
  for (auto row = rows_.begin(); out.count > 0; --out.count, out.data = out[1]) {
    for (std::size_t at = 0; at < host.size(); at += width)
      table_->read(*row++, std::span(host).subspan(at, width));
    device_.upload(std::as_bytes(std::span(host)), out.data);
  }
}

void NgramMixer::forward(const Pass& pass, const ops::Input& input, ops::Rows residual) {
  RowsFrom scratch(pass.scratch, residual.count);
  const ops::Rows embeddings = scratch(config_.width());
  ops::NgramInjection op = fixed_;
  op.streams = residual;
  op.keys = scratch(key_proj_->rows);
  op.values = scratch(value_proj_->rows);
  op.z = scratch(residual.width);

  read_rows(embeddings);
  device_.project({embeddings, {}, input.segments},
                  {{key_proj_, op.keys}, {value_proj_, op.values}});
  device_.inject_ngrams(pass.batch, op);
  commit_history(pass.batch.segments);
  if (pass.logged > 0)
    device_.copy(op.z.data, log_.data(), sizeof(float) * pass.logged * op.z.width);
}

void NgramMixer::fold(const ops::Batch& batch, int logged) {
  ops::NgramInjection op = fixed_;
  op.z = {log_.data(), logged, op.z.width};
  device_.inject_ngrams(batch, op);
  commit_history(batch.segments);
}

}  // namespace weir::model
