#include "checkpoint/drafter.h"

#include <algorithm>

#include "checkpoint/catalogue.h"
#include "checkpoint/damage.h"

namespace weir::checkpoint {
namespace {

Config mtp_config(Config target) {
  target.layers.assign(1, {Mixer::attention});
  target.ngrams.clear();
  use_experts(target, target.experts);
  return target;
}

/// The layers and the last norm, which are laid out as any model's.
void for_each_body_tensor(const Config& config, const char* prefix, const TensorVisitor& visit) {
  for_each_tensor(config, [&](TensorSpec spec) {
    if (spec.role == Role::embedding || spec.role == Role::head) return;
    spec.name.insert(0, prefix);
    visit(spec);
  });
}

void for_each_dflash_tensor(const Config& config, const DflashConfig& dflash,
                            const TensorVisitor& visit) {
  const int hidden = config.hidden;
  const int features = static_cast<int>(dflash.target_layers.size());
  visit({"dflash.fc", Role::projection, hidden, features * hidden});
  visit({"dflash.hidden_norm", Role::norm, 1, hidden});
  for_each_body_tensor(config, "dflash.", visit);
  if (dflash.selector_rank == 0) return;

  const int taps = 2 * dflash.conv_taps;  // Before a sublayer, and after it.
  for (int layer = 0; layer < std::ssize(config.layers); ++layer) {
    for (const char* sublayer : {".attention_conv.", ".mlp_conv."}) {
      const std::string at = concat("dflash.layers.", layer, sublayer);
      visit({at + "base_kernel", Role::base_kernel, 1, taps * hidden, layer});
      visit({at + "kernel_projection", Role::gate, taps * (hidden / dflash.conv_group), hidden,
             layer});
    }
  }
  const std::string at = "dflash.candidate_selector.";
  visit({at + "hidden_projection", Role::gate, dflash.selector_rank, hidden});
  for (const char* name : {"predecessor_codebook", "successor_codebook"}) {
    visit({at + name, Role::embedding, config.vocabulary, dflash.selector_rank});
  }
}

void check(const DflashConfig& dflash, const Config& config) {
  const auto features = std::ssize(dflash.target_layers);
  if (features == 0 || features * config.hidden > max_width) {
    damaged("the drafter reads ", features, " of the model's layers");
  }
  if (dflash.mask >= config.vocabulary) {
    damaged("the drafter's mask token is ", dflash.mask, ", past its vocabulary of ",
            config.vocabulary);
  }
  if (dflash.selector_rank > 0 && config.hidden % dflash.conv_group != 0) {
    damaged("the drafter's convolutions have groups of ", dflash.conv_group, " in a width of ",
            config.hidden);
  }
  for (const DflashConfig::Layer& layer : dflash.layers) {
    if (layer.window > 0 && layer.window < dflash.block) {
      unsupported("a drafter's window of ", layer.window, ", which is shorter than its block");
    }
  }
}

void require_same(std::string_view what, std::int64_t made_for, std::int64_t found) {
  if (made_for == found) return;
  fail(ErrorKind::bad_model, "the drafter was made for a ", what, " of ", made_for,
       ", and this model's is ", found, "; name this model's own drafter, or leave --draft out");
}

}  // namespace

std::vector<float> DraftHead::vector(const std::string& name) const {
  return read_all(*matrix(name));
}

void for_each_mtp_tensor(const Config& target, const TensorVisitor& visit) {
  const auto as_next_layer = [&](TensorSpec spec) {
    spec.layer = static_cast<int>(target.layers.size());
    visit(spec);
  };
  as_next_layer({"mtp.pre_fc_norm_embedding", Role::norm, 1, target.hidden});
  as_next_layer({"mtp.pre_fc_norm_hidden", Role::norm, 1, target.residual_width()});
  as_next_layer({"mtp.fc", Role::projection, target.hidden, 2 * target.hidden});
  for_each_body_tensor(mtp_config(target), "mtp.", as_next_layer);
}

void for_each_tensor(const DraftHead& drafter, const TensorVisitor& visit) {
  if (drafter.dflash) return for_each_dflash_tensor(drafter.config, *drafter.dflash, visit);
  for_each_mtp_tensor(drafter.config, visit);
}

DraftHead make_mtp(const Config& target, const TensorFinder& find) {
  DraftHead drafter{.config = mtp_config(target), .made_for = target};
  for_each_mtp_tensor(target,
                      [&](const TensorSpec& spec) { drafter.tensors[spec.name] = find(spec); });
  return drafter;
}

DraftHead make_dflash(Config config, DflashConfig dflash, const TensorFinder& find) {
  check(config);
  check(dflash, config);
  DraftHead drafter{std::move(config), std::move(dflash)};
  for_each_tensor(drafter,
                  [&](const TensorSpec& spec) { drafter.tensors[spec.name] = find(spec); });
  return drafter;
}

DraftHead mtp_of(const Checkpoint& checkpoint) {
  return make_mtp(checkpoint.config(),
                  [&](const TensorSpec& spec) { return checkpoint.matrix(spec.name); });
}

void check_same_shape(const Config& made_for, const Config& target) {
  require_same("vocabulary", made_for.vocabulary, target.vocabulary);
  require_same("width", made_for.hidden, target.hidden);
  if (!traits(target.family)
           .delta_layers) {  // The head keeps a hidden state with the recurrent one.
    fail(ErrorKind::bad_model, "an MTP head drafts only for a hybrid model; leave --draft out");
  }
  require_same("depth", std::ssize(made_for.layers), std::ssize(target.layers));
  require_same("count of residual streams", made_for.residual.streams, target.residual.streams);
  require_same("count of experts", made_for.experts.count, target.experts.count);
  require_same("count of attention heads", made_for.attention.heads, target.attention.heads);
}

void check_match(const DraftHead& drafter, const Config& target) {
  if (!drafter.dflash) return check_same_shape(drafter.made_for, target);
  require_same("vocabulary", drafter.config.vocabulary, target.vocabulary);
  require_same("width", drafter.config.hidden, target.hidden);
  require_same("count of residual streams", 1, target.residual.streams);
  const int depth = static_cast<int>(target.layers.size());
  if (drafter.dflash->target_depth > 0) require_same("depth", drafter.dflash->target_depth, depth);
  if (const int deepest = std::ranges::max(drafter.dflash->target_layers); deepest >= depth) {
    fail(ErrorKind::bad_model, "the drafter reads layer ", deepest, ", and this model has ", depth,
         " layers; name this model's own drafter, or leave --draft out");
  }
}

}  // namespace weir::checkpoint
