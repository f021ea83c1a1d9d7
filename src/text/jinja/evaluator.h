#pragma once

#include "text/jinja/syntax.h"
#include "text/jinja/value.h"

namespace weir::text::jinja {

/// Runs a template. Throws Raised if the template says so, or an Error that starts with the line.
MarkedText evaluate(const Block& block, const Dict& variables);

}  // namespace weir::text::jinja
