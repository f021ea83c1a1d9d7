// OpenAI's Embeddings, and Ollama's two routes for the same.

#include <bit>

#include "base/preparation.h"
#include "server/decoding.h"
#include "server/protocols/ollama.h"
#include "server/protocols/reading.h"
#include "server/protocols/writing.h"
#include "weir/embed.h"

namespace weir::server {
namespace {

Json floats_json(std::span<const float> vector) { return flat_array(vector, std::identity()); }

Json base64_json(std::span<const float> vector) {
  static_assert(std::endian::native == std::endian::little);
  return to_base64(std::as_bytes(vector));
}

int tokens_read(const Embeddings& all) { return all.timings.cache_n + all.timings.prompt_n; }

class EmbeddingReader {
 public:
  EmbeddingReader(const Cursor& body, const Context& context)
      : context_(context), salt_(read_salt(body)) {
    request.dimensions = body["dimensions"].optional_int(1, context.model.info().width);
  }

  /// A text, or its tokens. If `may_cut`, a text that is too long loses its end, and this says so.
  bool add(const Cursor& field, bool may_cut = false) {
    Preparation::pause();
    const Model& model = context_.model;
    std::vector<Token> tokens =
        field.is_string() ? model.tokenize(field.text()) : read_tokens(field, model);
    if (tokens.empty()) field.refuse("is empty; give at least one token");
    const auto excess = std::ssize(tokens) - context_.context;
    if (excess > 0 && !may_cut) {
      throw ApiError(400, "context_length_exceeded",
                     concat(format_field(field.path()), " has ", tokens.size(),
                            " tokens, and this model's maximum context length is ",
                            context_.context, " tokens; split it"),
                     format_field(field.path()));
    }
    if (excess > 0) {
      // The token that closes every text is the one that is pooled.
      const std::vector<Token> frame = model.tokenize("");
      const auto end = tokens.end() - (!frame.empty() && frame.back() == tokens.back() ? 1 : 0);
      tokens.erase(end - excess, end);
      pass_over(field, "truncated");
    }
    Preparation::charge(sizeof(Token) * tokens.size() + sizeof(std::vector<Token>));
    request.inputs.push_back(std::move(tokens));
    return excess > 0;
  }

  /// `write` makes the JSON of some Embeddings, in which a number takes about `number_bytes`.
  Task finish(int number_bytes, auto write) {
    const std::size_t count = request.inputs.size();
    Task task{.request = {.cache_salt = std::move(salt_)},
              .echo_bytes =
                  2 * count *
                  (64 + number_bytes * request.dimensions.value_or(context_.model.info().width))};
    task.errand = make_errand<Embeddings>(
        concat("inputs=", count), std::move(request), embed,
        [write = std::move(write)](const Embeddings& all) { return write(all).dump(); });
    return task;
  }

  EmbeddingRequest request;

 private:
  const Context& context_;
  std::string salt_;
};

constexpr int decimal_bytes = 13;

}  // namespace

Task translate_embeddings(const Cursor& body, const Context& context) {
  EmbeddingReader reader(body, context);
  if (const Cursor cut = body["truncate_prompt_tokens"]) unsupported(cut, "split the text");
  for (const Cursor& field : texts_or_tokens(body["input"])) {
    if (field.is_string() && field.text().empty()) field.refuse("is empty; give some text");
    reader.add(field);
  }
  const Cursor format = body["encoding_format"];
  const bool is_base64 = format && format.one_of({"float", "base64"}) == "base64";
  return reader.finish(
      is_base64 ? 6 : decimal_bytes, [is_base64, name = context.name](const Embeddings& all) {
        int index = 0;
        const auto entry = [&](const std::vector<float>& vector) {
          Json members = Json::object({{"object", "embedding"}, {"index", index++}});
          members.add("embedding", is_base64 ? base64_json(vector) : floats_json(vector));
          return members;
        };
        Json reply = Json::object({{"object", "list"}, {"model", name}});
        reply.add("data", flat_array(all.vectors, entry));
        reply.add("usage", Json::object({{"prompt_tokens", tokens_read(all)},
                                         {"total_tokens", tokens_read(all)}}));
        return reply;
      });
}

Task translate_ollama_embed(const Cursor& body, const Context& context) {
  EmbeddingReader reader(body, context);
  reader.request.normalise = true;
  // Ollama cuts unless it is told not to. Here a client must ask, and hears of it.
  const bool may_cut = body["truncate"].boolean_or(false);
  std::vector<int> cut;
  if (body["input"].value().truthy()) {
    for (const Cursor& field : texts_or_tokens(body["input"])) {
      if (reader.add(field, may_cut))
        cut.push_back(static_cast<int>(reader.request.inputs.size()) - 1);
    }
  }
  for (const Cursor& option : body["options"].members()) pass_over(option);
  return reader.finish(decimal_bytes, [cut, envelope = OllamaEnvelope(body, context)](
                                          const Embeddings& all) {
    Json reply = Json::object({{"model", envelope.model}, {"prompt_eval_count", tokens_read(all)}});
    reply.add("embeddings", flat_array(all.vectors, floats_json));
    envelope.add_durations(reply);
    if (!cut.empty()) reply.add("truncated", cut);
    return reply;
  });
}

Task translate_ollama_embedding(const Cursor& body, const Context& context) {
  EmbeddingReader reader(body, context);
  if (!body["prompt"].text_or("").empty()) reader.add(body["prompt"]);
  for (const Cursor& option : body["options"].members()) pass_over(option);
  return reader.finish(decimal_bytes, [](const Embeddings& all) {
    return Json::object(
        {{"embedding", all.vectors.empty() ? Json::array() : floats_json(all.vectors[0])}});
  });
}

}  // namespace weir::server
