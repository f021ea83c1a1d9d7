// Reranking, as llama.cpp serves it: in Jina's shape, or with `texts` in that of Hugging Face's
// TEI.

#include "weir/rerank.h"

#include <algorithm>
#include <numeric>

#include "server/protocols/reading.h"
#include "server/protocols/writing.h"

namespace weir::server {
namespace {

struct RankingWriter {
  std::string operator()(const Ranking& ranking) const {
    std::vector<int> order(ranking.scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int index) { return ranking.scores[index]; });
    order.resize(std::min<std::size_t>(order.size(), top));
    const Json results = flat_array(order, [&](int index) {
      Json result = Json::object(
          {{"index", index}, {is_bare ? "score" : "relevance_score", ranking.scores[index]}});
      if (!echoes.empty() && is_bare) result.add("text", echoes[index]);
      if (!echoes.empty() && !is_bare) result.member("document").add("text", echoes[index]);
      return result;
    });
    if (is_bare) return results.dump();
    const int tokens = ranking.timings.cache_n + ranking.timings.prompt_n;
    const Json usage = Json::object(
        {{"prompt_tokens", tokens},
         {"total_tokens", tokens},
         {"prompt_tokens_details", Json::object({{"cached_tokens", ranking.timings.cache_n}})}});
    return Json::object(
               {{"model", model}, {"object", "list"}, {"usage", usage}, {"results", results}})
        .dump();
  }

  std::string model;
  int top = 0;
  bool is_bare = false;
  std::vector<std::string> echoes;  ///< The documents, if they are wanted back.
};

}  // namespace

Task translate_rerank(const Cursor& body, const Context& context) {
  RerankRequest request{.query = body["query"].text(),
                        .instruction = body["instruction"].text_or("")};
  Task task{.request = {.cache_salt = read_salt(body)}};
  for (const Cursor& document : either(body["documents"], body["texts"]).required().items()) {
    request.documents.push_back((document.is_object() ? document["text"] : document).text());
  }
  RankingWriter writer{.model = context.name,
                       .top = body["top_n"].optional_int(0).value_or(INT_MAX),
                       .is_bare = !body["documents"]};
  if (either(body["return_documents"], body["return_text"]).boolean_or(false))
    writer.echoes = request.documents;
  for (const std::string& text : writer.echoes) task.echo_bytes += 4 * text.size();
  std::string note = concat("documents=", request.documents.size());
  task.errand =
      make_errand<Ranking>(std::move(note), std::move(request), rerank, std::move(writer));
  return task;
}

}  // namespace weir::server
