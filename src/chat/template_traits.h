#pragma once

#include <bitset>
#include <string_view>

#include "base/efforts.h"
#include "chat/tags.h"
#include "jinja/template.h"

namespace weir::chat {

/// What a template can render. By default, everything.
struct TemplateTraits {
  bool developer_role = true;
  bool late_system = true;  ///< A system message that is not the first message.
  bool no_user = true;      ///< A conversation in which the user says nothing.
  CallForm calls = CallForm::json;
  std::bitset<effort_levels.size()> efforts = ~0ULL;
  /// It is Qwen4's, whose word for the effort "none" is "off", and whose model opens a call only as
  /// Prompt::Calls::strict says.
  bool says_off = false;

  // How it rewrites what the model has written. By default, not at all.
  bool drops_thinking = false;     ///< From the turns before the last user message.
  bool drops_empty_block = false;  ///< From later turns too.
  bool python_literals = false;    ///< It writes an argument as `True`.
  /// With `enable_thinking` false, or unset, the reply begins after an empty think block.
  bool empty_block_if_off = false;
  bool empty_block_if_unset = false;
};

/// Finds out by rendering small conversations, and seeing what is refused or left out.
/// `constants` are the variables that every rendering gets.
TemplateTraits probe_template(const jinja::Template& chat_template, std::string_view source,
                              const jinja::Dict& constants);

}  // namespace weir::chat
