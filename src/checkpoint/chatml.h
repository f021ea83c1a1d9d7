#pragma once

#include <string>
#include <string_view>

#include "base/format.h"

namespace weir::checkpoint {

/// A template of ChatML's turns, with images and no tools. `opening` is Jinja for what follows the
/// header of the assistant's turn.
inline std::string chatml_template(std::string_view opening) {
  return concat(R"({%- for message in messages -%}
  {{- '<|im_start|>' + message.role + '\n' -}}
  {%- for part in ([{'text': message.content}] if message.content is string else message.content) -%}
    {{- part.text if 'text' in part else '<|vision_start|><|image_pad|><|vision_end|>' -}}
  {%- endfor -%}
  {{- '<|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{- '<|im_start|>assistant\n' -}}
  )",
                opening, R"(
{%- endif -%})");
}

}  // namespace weir::checkpoint
