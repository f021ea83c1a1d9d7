#include "server/stored_responses.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "base/format.h"

namespace weir::server {
namespace {

using Item = StoredResponse::Item;

std::string below_responses(const HttpHead& head) {
  return head.path.substr(std::string_view("/v1/responses/").size());
}

ApiError unknown_response(std::string_view id) {
  return {404, "not_found",
          concat("there is no stored response ", quote(id), "; it may have expired")};
}

[[noreturn]] void refuse_parameter(const char* name, std::string_view problem) {
  throw ApiError(400, "invalid_value", concat(name, ' ', problem), name);
}

Json input_page(const StoredResponse& response, const HttpHead& head) {
  std::vector<const Item*> items;
  for (const StoredResponse* turn : response.turns()) {
    for (const Item& item : turn->input) items.push_back(&item);
    if (turn == &response) break;
    for (const Item& item : turn->output) items.push_back(&item);
  }
  const std::string order = head.parameter("order");
  if (!order.empty() && order != "asc" && order != "desc")
    refuse_parameter("order", "must be asc or desc");
  if (order != "asc") std::ranges::reverse(items);

  auto first = items.begin();
  if (const std::string after = head.parameter("after"); !after.empty()) {
    first = std::ranges::find(items, after, &Item::id);
    if (first == items.end()) refuse_parameter("after", "is the id of none of the items");
    ++first;
  }
  std::ptrdiff_t limit = 20;
  if (const std::string text = head.parameter("limit"); !text.empty()) {
    const char* end = text.data() + text.size();
    limit = 0;
    if (std::from_chars(text.data(), end, limit).ptr != end || limit < 1 || limit > 100) {
      refuse_parameter("limit", "must be from 1 to 100");
    }
  }
  const std::span page(first, std::min(limit, items.end() - first));
  Json data = Json::array();
  for (const Item* item : page) data.push(Json::verbatim(item->json));
  return Json::object({{"object", "list"},
                       {"data", data},
                       {"first_id", page.empty() ? "" : page.front()->id},
                       {"last_id", page.empty() ? "" : page.back()->id},
                       {"has_more", items.end() - first > limit}});
}

}  // namespace

HttpResponse describe_response(Service& service, const HttpHead& head) {
  constexpr std::string_view listing = "/input_items";
  std::string id = below_responses(head);
  const bool lists = id.ends_with(listing);
  if (lists) id.resize(id.size() - listing.size());
  if (head.parameter("stream") == "true")
    refuse_parameter("stream", "is not supported: a stored response comes whole");
  const auto response = service.responses.find(std::string(service.guard.key_of(head)), id);
  if (!response) throw unknown_response(id);
  return {.body = lists ? input_page(*response, head).dump() : response->response};
}

HttpResponse delete_response(Service& service, const HttpHead& head) {
  const std::string id = below_responses(head);
  if (!service.responses.erase(std::string(service.guard.key_of(head)), id))
    throw unknown_response(id);
  return {.body = Json::object({{"id", id}, {"object", "response"}, {"deleted", true}}).dump()};
}

}  // namespace weir::server
