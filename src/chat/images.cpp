#include "chat/images.h"

#include <algorithm>

#include "base/error.h"
#include "model/image_encoder.h"

namespace weir::chat {

using jinja::Dict;

void check_images(const Message& message, int index) {
  const auto& images = message.images;
  if (images.empty()) return;
  if (message.role != "user" && message.role != "tool") {
    fail_field({"messages", index}, " has the role ", message.role,
               "; an image goes in a user's message or a tool's result");
  }
  if (!std::ranges::is_sorted(images, {}, &MessageImage::offset) ||
      images.back().offset > message.content.size()) {
    fail_field({"messages", index},
               " has images whose offsets are out of order, or past the end of its content");
  }
}

jinja::Value content_parts(const Message& message) {
  jinja::List parts;
  std::size_t done = 0;
  const auto add_text = [&](std::size_t end) {
    if (end == done) return;
    const text::MarkedText text(message.content.substr(done, end - done), true);
    parts.emplace_back(Dict{{"type", "text"}, {"text", text}});
    done = end;
  };
  for (const MessageImage& placed : message.images) {
    add_text(placed.offset);
    parts.emplace_back(Dict{{"type", "image"}});
  }
  add_text(message.content.size());
  return parts;
}

void place_images(const Conversation& conversation, const text::Tokenizer& tokenizer,
                  Prompt& prompt) {
  for (const Message& message : conversation.messages) {
    for (const MessageImage& placed : message.images) prompt.images.push_back({0, placed.image});
  }
  if (prompt.images.empty()) return;
  const std::optional<Token> pad = tokenizer.find("<|image_pad|>");
  if (const auto places = std::ranges::count(prompt.tokens, pad);
      places != std::ssize(prompt.images)) {
    fail(ErrorKind::bad_model, "this model's chat template gave a place to ", places, " of ",
         prompt.images.size(), " images; use the template of the model that it was made from");
  }
  std::vector<Token> tokens;
  auto next = prompt.images.begin();
  for (const Token token : prompt.tokens) {
    int copies = 1;
    if (token == pad) {
      next->position = static_cast<int>(tokens.size());
      copies = model::count_tokens(next++->image);
    }
    tokens.insert(tokens.end(), copies, token);
  }
  prompt.tokens = std::move(tokens);
}

}  // namespace weir::chat
