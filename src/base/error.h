#pragma once

#include "base/format.h"
#include "weir/error.h"

namespace weir {

/// Throws an Error whose message is the parts, joined.
template <class... Parts>
[[noreturn, gnu::cold]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, concat(parts...));
}

}  // namespace weir
