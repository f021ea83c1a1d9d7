#pragma once

#include <span>

#include "chat/template_traits.h"
#include "weir/conversation.h"

namespace weir::chat {

/// Throws unless there are messages, with known roles and with their images in place.
void check(const Conversation& conversation);

/// Puts a model's own messages before the turns. Its system message gives way to the
/// conversation's.
void add_preface(std::span<const Message> preface, std::vector<Message>& messages);

/// Puts a conversation that has been checked in a form that the template can render, and in which
/// the model can tell which result is whose.
void fit(Conversation& conversation, const TemplateTraits& traits);

/// Whether it is the user's own, and no tool's result in a user's turn.
bool is_query(const Message& message);

}  // namespace weir::chat
