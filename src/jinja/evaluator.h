#pragma once

#include "jinja/syntax.h"
#include "jinja/value.h"

namespace weir::jinja {

/// Runs a template. Throws Raised if the template says so, or an Error that starts with the line.
MarkedText evaluate(const Block& block, const Dict& variables);

}  // namespace weir::jinja
