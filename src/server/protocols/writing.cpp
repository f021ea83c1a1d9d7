#include "server/protocols/writing.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <random>

#include "base/reply_fields.h"
#include "os/process.h"

namespace weir::server {
namespace {

Json token_json(Token token, float logprob, const Model& model) {
  const std::string text = model.detokenize({&token, 1});
  Json bytes = Json::array();
  for (const unsigned char byte : text) bytes.push(byte);
  return Json::object({{"token", text}, {"logprob", logprob_json(logprob)}, {"bytes", bytes}});
}

}  // namespace

void Writer::send_line(std::string_view json) {
  constexpr std::pair<std::string_view, std::string_view> breaks[] = {
      {"\u0085", R"(\u0085)"}, {"\u2028", R"(\u2028)"}, {"\u2029", R"(\u2029)"}};
  for (std::size_t at; (at = json.find_first_of("\xC2\xE2")) != json.npos;) {
    const auto* found = std::ranges::find_if(
        breaks, [&](const auto& pair) { return json.substr(at).starts_with(pair.first); });
    const bool is_break = found != std::end(breaks);
    (events_ += json.substr(0, at)) += is_break ? found->second : json.substr(at, 1);
    json.remove_prefix(at + (is_break ? found->first.size() : 1));
  }
  (events_ += json) += '\n';
}

std::string random_id() {
  thread_local std::mt19937_64 random = [] {
    std::random_device entropy;
    std::seed_seq seed{entropy(), entropy(), entropy(), entropy()};
    return std::mt19937_64(seed);
  }();
  std::string id(24, '0');
  for (char& digit : id) digit = "0123456789abcdef"[random() % 16];
  return id;
}

std::int64_t unix_time() { return std::time(nullptr); }

std::string rfc_3339(std::time_t time) {
  return system::format_time("%Y-%m-%dT%H:%M:%SZ", time, system::Zone::utc);
}

Usage count_usage(std::span<const Reply> replies, int choices_per_prompt) {
  Usage usage;
  for (std::size_t i = 0; i < replies.size(); ++i) {
    const Reply& reply = replies[i];
    if (i % choices_per_prompt == 0) {
      usage.prompt += reply.timings.cache_n + reply.timings.prompt_n;
      usage.cached += reply.timings.cache_n;
    }
    usage.generated += static_cast<int>(reply.tokens.size());
    usage.reasoning += reply.reasoning_end;
  }
  return usage;
}

void add_remarks(Json& object, const Reply& reply) {
  if (reply.reasoning_closed) object.add("reasoning_closed", name_of(*reply.reasoning_closed));
}

void add_nulls(Json& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) object.member(key);
}

Json timings_json(const Reply& reply) {
  Json members = Json::object();
  for_each_field(reply.timings, [&](const char* name, auto value) { members.add(name, value); });
  if (reply.timings.reread_n > 0 && reply.cache_miss)
    members.add("cache_miss", to_string(*reply.cache_miss));
  return members;
}

Json logprob_json(float logprob) { return std::isfinite(logprob) ? logprob : -9999.0F; }

Json logprobs_json(std::span<const ScoredToken> tokens, const Model& model) {
  return flat_array(tokens, [&](const ScoredToken& scored) {
    Json top = Json::array();
    for (const auto& [token, logprob] : scored.top) top.push(token_json(token, logprob, model));
    Json entry = token_json(scored.token, scored.logprob, model);
    entry.add("top_logprobs", std::move(top));
    return entry;
  });
}

}  // namespace weir::server
