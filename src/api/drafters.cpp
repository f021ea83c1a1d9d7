#include "api/drafters.h"

#include <algorithm>
#include <utility>

#include "api/model_parts.h"
#include "base/error.h"
#include "base/option_tables.h"
#include "checkpoint/gguf/companions.h"

namespace weir::api {
namespace {

void check_options(const EngineOptions& options) {
  static_assert(max_draft_tokens == engine::Drafting::max);
  check_ranges(options);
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
  const text::Tokenizer& own = parts_of(small).tokenizer;
  const text::Tokenizer& wanted = parts_of(target).tokenizer;
  // Files of one family differ in how many of the unused ids at the end they name.
  for (Token token = 0; token < std::min(own.size(), wanted.size()); ++token) {
    if (!own.contains(token) || !wanted.contains(token) || own.is_control(token)) continue;
    if (own.bytes(token) != wanted.bytes(token)) {
      refuse(" has ", quote(own.bytes(token)), " for token ", token, ", and this model has ",
             quote(wanted.bytes(token)));
    }
  }
}

}  // namespace

Drafters::Drafters(const Model& model, const EngineOptions& options, const Observer& observer) {
  check_options(options);
  const Draft draft = options.draft;
  if (!model.info().writes()) {
    if (draft == Draft::automatic || draft == Draft::none) return;
    fail(ErrorKind::invalid_argument, "this model generates no text; leave --draft out");
  }
  // Simulated text repeats its own drafts, which look-up would take for real.
  using enum planner::Asked::Part;
  const bool is_optional = draft == Draft::automatic && !options.simulated_acceptance;
  if (is_optional) lookup_wanted = if_room;
  if (draft == Draft::lookup) lookup_wanted = yes;
  if (draft == Draft::automatic || draft == Draft::mtp) open_mtp(model, draft == Draft::mtp);
  if (draft == Draft::model) open(model, options.draft_model, observer);
  if (network) network_wanted = is_optional ? if_room : yes;

  if (options.simulated_acceptance && !network) {
    fail(ErrorKind::invalid_argument,
         "a simulated acceptance needs a network that drafts: an MTP head, or --draft MODEL");
  }
  if (draft == Draft::none && options.draft_tokens > 0) {
    notices_.emplace_back("--draft-tokens is not used, since --draft is none");
  }
  const auto* head = network ? std::get_if<checkpoint::DraftHead>(&network->source) : nullptr;
  if (head && head->dflash && options.draft_tokens >= head->dflash->block) {
    notices_.push_back(
        concat("this drafter gives at most ", head->dflash->block - 1, " drafts in a round"));
  }
}

void Drafters::open_mtp(const Model& model, bool required) {
  const checkpoint::Checkpoint& checkpoint = *parts_of(model).checkpoint;
  if (!checkpoint.config().mtp) {
    if (required) {
      fail(ErrorKind::bad_model, quote(model.info().name),
           " has no MTP head; use --draft auto, or give --draft the head's own mtp-*.gguf file");
    }
    without_mtp_ = "absent";
    return;
  }
  try {
    use(model, checkpoint::mtp_of(checkpoint), "mtp");
  } catch (const Error& error) {
    if (required) throw;
    without_mtp_ = "unused";
    notices_.push_back(concat("the MTP head is not used: ", error.what()));
  }
}

void Drafters::open(const Model& model, const std::string& name, const Observer& observer) {
  location = locate(name, observer, parts_of(model).options.offline);
  const std::shared_ptr<ModelFiles> own = files_at(location);
  if (std::optional<checkpoint::DraftHead> head = checkpoint::open_drafter(location.path, *own)) {
    const checkpoint::Config& target = parts_of(model).checkpoint->config();
    checkpoint::check_match(*head, target);
    if (!head->dflash)
      checkpoint::gguf::note_other_name(location.path, head->config.name, target, *own);
    files = own;
    const char* kind = head->dflash ? "dflash" : "mtp";
    return use(model, std::move(*head), kind);
  }
  const auto small = std::make_shared<const Model>(Model::Parts::open(name, location));
  files = parts_of(*small).files;
  check_same_tokens(*small, model);
  if (!small->info().writes()) {
    fail(ErrorKind::bad_model, quote(name), " generates no text, so it cannot draft");
  }
  use(model, engine::DraftNetwork::SmallModel(small, parts_of(*small).checkpoint.get()), "model");
}

void Drafters::use(const Model& model, decltype(engine::DraftNetwork::source) source,
                   std::string name) {
  network = {std::move(source), model::SliceShape::for_vocabulary(model.info().vocabulary)};
  network_name_ = std::move(name);
  const text::Tokenizer& tokenizer = parts_of(model).tokenizer;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.is_control(token)) network->special_tokens.push_back(token);
  }
}

void Drafters::keep(const planner::Choice& choice, EngineInfo& info) {
  if (network && !choice.network) {
    network.reset();
    without_mtp_ = "unused";
  }
  if (network) info.drafters.push_back(network_name_);
  if (choice.lookup) info.drafters.emplace_back("lookup");
  info.without_mtp = without_mtp_;
  std::ranges::copy(notices_, std::back_inserter(info.notices));
  if (files) std::ranges::copy(files->notices(), std::back_inserter(info.notices));
}

}  // namespace weir::api
