#pragma once

#include "chat/template_traits.h"
#include "jinja/value.h"
#include "weir/conversation.h"

namespace weir::chat {

/// `constants`, and the conversation as transformers would give it to a template, with what came
/// from a user marked.
jinja::Dict template_variables(const Conversation& conversation, const TemplateTraits& traits,
                               jinja::Dict constants);

}  // namespace weir::chat
