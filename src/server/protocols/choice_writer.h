#pragma once

#include <cstdint>
#include <string>

#include "server/protocols/protocol.h"

namespace weir::server {

/// The envelope of OpenAI's two completion protocols: a list of choices, whole or in chunks.
class ChoiceWriter : public Writer {
 public:
  static constexpr int max_choices = 128;
  static constexpr int max_alternatives = 20;

  Json whole(std::span<const Reply> replies) final;
  void finish(int choice, const Reply& reply) final;
  void end(std::span<const Reply> replies) final;
  void fail(const ApiError& error) final;
  void keep_alive() final { send_comment("keep-alive"); }

 protected:
  struct Names {
    const char* id_prefix;
    const char* whole;  ///< The `object` of a whole reply,
    const char* chunk;  ///< and of a chunk.
  };

  /// Reads `stream_options`.
  ChoiceWriter(const Cursor& body, const Context& context, int n, Names names);

  // A choice's members besides `index` and `finish_reason`.
  virtual Json whole_choice(int choice, const Reply& reply) = 0;
  virtual Json last_chunk(int choice) = 0;

  void send_chunk(int choice, Json members);

  const Model& model() const { return model_; }
  int prompt_of(int choice) const { return choice / n_; }

 private:
  Json envelope(const char* object, Json choices) const;
  void add_totals(Json& body, std::span<const Reply> replies) const;

  Model model_;
  std::string model_name_;
  Names names_;
  std::string id_;
  std::int64_t created_;
  int n_;
  bool include_usage_;
};

}  // namespace weir::server
