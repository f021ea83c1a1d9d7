// The parts of a reply that the protocols spell alike.
#pragma once

#include <cstdint>
#include <ctime>
#include <span>
#include <string>

#include "server/protocols/protocol.h"

namespace weir::server {

/// 24 random hexadecimal digits.
std::string random_id();

std::int64_t unix_time();
std::string rfc_3339(std::time_t time);

/// Of a whole request. A prompt counts once, however many choices it has.
struct Usage {
  int prompt = 0;
  int cached = 0;  ///< Part of `prompt`.
  int generated = 0;
  int reasoning = 0;  ///< Part of `generated`.
};

Usage count_usage(std::span<const Reply> replies, int choices_per_prompt = 1);

/// Weir's own fields, which say what it did to a reply.
void add_remarks(Json& object, const Reply& reply);

/// For the fields that a protocol documents, and for which Weir has no value.
void add_nulls(Json& object, std::initializer_list<std::string_view> keys);

/// With the cause, if anything was read again.
Json timings_json(const Reply& reply);

/// An array of `make(item)`. It is kept as text, which takes a small part of a tree's memory.
Json flat_array(const auto& items, const auto& make) {
  std::string text = "[";
  for (const auto& item : items) (text += text.size() > 1 ? "," : "") += Json(make(item)).dump();
  text += ']';
  return Json::verbatim(std::move(text));
}

/// JSON has no minus infinity, so that is OpenAI's -9999.
Json logprob_json(float logprob);

/// [{"token", "logprob", "bytes", "top_logprobs"}].
Json logprobs_json(std::span<const ScoredToken> tokens, const Model& model);

}  // namespace weir::server
