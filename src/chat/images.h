// Images in a conversation, to the template and then into the prompt's tokens.
#pragma once

#include <cstddef>

#include "jinja/value.h"
#include "text/tokenizer.h"
#include "weir/conversation.h"
#include "weir/request.h"

namespace weir::chat {

/// Throws unless the message, which has this index, may have its images where it has them.
void check_images(const Message& message, int index);

/// The message's content as transformers gives it to a template: a list of texts and images.
jinja::Value content_parts(const Message& message);

/// The template has written one pad token for each of the conversation's images, which are scaled.
/// This gives each as many as it has tokens, and fills in `prompt.images`.
void place_images(const Conversation& conversation, const text::Tokenizer& tokenizer,
                  Prompt& prompt);

}  // namespace weir::chat
