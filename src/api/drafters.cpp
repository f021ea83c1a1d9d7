#include "api/drafters.h"

#include <algorithm>
#include <utility>

#include "api/model_parts.h"
#include "base/error.h"
#include "checkpoint/gguf/companions.h"

namespace weir::api {
namespace {

void check_options(const EngineOptions& options) {
  if (options.draft_tokens < 0 || options.draft_tokens > engine::Drafting::max) {
    fail(ErrorKind::invalid_argument, "--draft-tokens must be from 1 to ", engine::Drafting::max,
         ", not ", options.draft_tokens);
  }
  if (const auto acceptance = options.simulated_acceptance;
      acceptance && !(*acceptance >= 0 && *acceptance <= 1)) {
    fail(ErrorKind::invalid_argument, "a simulated acceptance must be from 0 to 1, not ",
         *acceptance);
  }
  if ((options.draft == Draft::model) == options.draft_model.empty()) {
    fail(ErrorKind::invalid_argument,
         "--draft takes auto, none, mtp, lookup, or the name of one model");
  }
}

void check_same_tokens(const Model& small, const Model& target) {
  const auto refuse = [&](const auto&... difference) {
    fail(ErrorKind::bad_model, "the drafter ", quote(small.info().name), difference...,
         "; choose one with the same vocabulary, or leave --draft out");
  };
  if (small.info().vocabulary != target.info().vocabulary) {
    refuse(" has a vocabulary of ", small.info().vocabulary, ", and this model's is ",
           target.info().vocabulary);
  }
  const text::Tokenizer& own = small.parts().tokenizer;
  const text::Tokenizer& wanted = target.parts().tokenizer;
  // Files of one family differ in how many of the unused ids at the end they name.
  for (Token token = 0; token < std::min(own.size(), wanted.size()); ++token) {
    if (!own.contains(token) || !wanted.contains(token) || own.is_control(token)) continue;
    if (own.bytes(token) != wanted.bytes(token)) {
      refuse(" has ", quote(own.bytes(token)), " for token ", token, ", and this model has ",
             quote(wanted.bytes(token)));
    }
  }
}

bool generates(const checkpoint::Config& config) { return config.causal && config.readout == 0; }

}  // namespace

Drafters::Drafters(const Model& model, const EngineOptions& options, const Observer& observer)
    : model_(model) {
  check_options(options);
  const Draft draft = options.draft;
  if (!generates(model.parts().checkpoint->config())) {
    if (draft == Draft::automatic || draft == Draft::none) return;
    fail(ErrorKind::invalid_argument, "this model generates no text; leave --draft out");
  }
  // Simulated text repeats its own drafts, which look-up would take for real.
  optional_ = draft == Draft::automatic && !options.simulated_acceptance;
  lookup_ = optional_ || draft == Draft::lookup;
  if (draft == Draft::automatic || draft == Draft::mtp) open_mtp(draft == Draft::mtp);
  if (draft == Draft::model) open(options.draft_model, observer);

  if (options.simulated_acceptance && !network_) {
    fail(ErrorKind::invalid_argument,
         "a simulated acceptance needs a network that drafts: an MTP head, or --draft MODEL");
  }
  if (draft == Draft::none && options.draft_tokens > 0) {
    notices_.emplace_back("--draft-tokens is not used, since --draft is none");
  }
  const auto* guest = network_ ? std::get_if<checkpoint::Drafter>(&network_->source) : nullptr;
  if (guest && guest->dflash && options.draft_tokens >= guest->dflash->block) {
    notices_.push_back(
        concat("this drafter gives at most ", guest->dflash->block - 1, " drafts in a round"));
  }
}

void Drafters::open_mtp(bool required) {
  const checkpoint::Checkpoint& checkpoint = *model_.parts().checkpoint;
  if (!checkpoint.config().mtp) {
    if (required) {
      fail(ErrorKind::bad_model, quote(model_.info().name),
           " has no MTP head; use --draft auto, or give --draft the head's own mtp-*.gguf file");
    }
    without_mtp_ = "absent";
    return;
  }
  try {
    use(checkpoint::mtp_of(checkpoint), "mtp");
  } catch (const Error& error) {
    if (required) throw;
    without_mtp_ = "unused";
    notices_.push_back(concat("the MTP head is not used: ", error.what()));
  }
}

void Drafters::open(const std::string& name, const Observer& observer) {
  location_ = locate(name, observer);
  const std::shared_ptr<ModelFiles> files = files_at(location_);
  if (std::optional<checkpoint::Drafter> guest = checkpoint::open_drafter(location_.path, *files)) {
    const checkpoint::Config& target = model_.parts().checkpoint->config();
    checkpoint::check_match(*guest, target);
    if (!guest->dflash)
      checkpoint::gguf::note_other_name(location_.path, guest->config.name, target, *files);
    files_ = files;
    const char* kind = guest->dflash ? "dflash" : "mtp";
    return use(std::move(*guest), kind);
  }
  const auto small = std::make_shared<const Model>(Model::Parts::open(name, location_));
  files_ = small->parts().files;
  check_same_tokens(*small, model_);
  if (!generates(small->parts().checkpoint->config())) {
    fail(ErrorKind::bad_model, quote(name), " generates no text, so it cannot draft");
  }
  use(engine::Network::SmallModel(small, small->parts().checkpoint.get()), "model");
}

void Drafters::use(decltype(engine::Network::source) source, std::string name) {
  network_ = {std::move(source), model::SliceShape::for_vocabulary(model_.info().vocabulary)};
  network_name_ = std::move(name);
  with_network_ = true;
  const text::Tokenizer& tokenizer = model_.parts().tokenizer;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.is_control(token)) network_->special_tokens.push_back(token);
  }
}

model::Footprint Drafters::footprint(model::Footprint target, const ops::Device& device,
                                     model::Precision precision) const {
  if (!with_network_) return target;
  return engine::with_network(std::move(target), *model_.parts().checkpoint, *network_, device,
                              precision);
}

void Drafters::offer(std::vector<engine::OptionalPart>& parts) {
  if (!optional_) return;
  parts.push_back({.included = &lookup_, .yields_to_requests = true});
  if (network_) parts.push_back({.included = &with_network_, .yields_to_requests = true});
}

void Drafters::settle(engine::MemoryPlan& plan, const ops::Device& device) {
  if (optional_ && empty()) notices_.emplace_back("memory is short, so nothing is drafted");
  if (network_ && !with_network_) {
    if (lookup_) notices_.emplace_back("memory is short, so the MTP head is not used");
    network_.reset();
    without_mtp_ = "unused";
  }
  plan.settings.drafting.lookup = lookup_;
  plan.settings.drafting.is_foreign = files_ != nullptr;
  if (network_) {
    lodging_ = engine::lodge(plan.settings, plan.capacity, *model_.parts().checkpoint, *network_,
                             device, {plan.options.quant, plan.options.kv});
  }
}

void Drafters::describe(EngineInfo& info) const {
  if (network_) info.drafters.push_back(network_name_);
  if (lookup_) info.drafters.emplace_back("lookup");
  info.without_mtp = without_mtp_;
  info.notices.insert(info.notices.end(), notices_.begin(), notices_.end());
  if (files_) std::ranges::copy(files_->notices(), std::back_inserter(info.notices));
}

void Drafters::check_unchanged() const {
  if (files_) files_->check_unchanged();
}

std::unique_ptr<engine::NetworkDrafter> Drafters::load(model::Decoder& target,
                                                       model::Precision precision,
                                                       const Observer& observer) const {
  if (!network_) return nullptr;
  return engine::make_drafter(*network_, lodging_, *model_.parts().checkpoint, target, precision,
                              observer);
}

}  // namespace weir::api
