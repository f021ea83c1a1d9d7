#pragma once

#include "base/format.h"
#include "weir/error.h"
#include "weir/observer.h"

namespace weir {

/// Throws an Error whose message is the parts, joined.
template <class... Parts>
[[noreturn, gnu::cold]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, concat(parts...));
}

/// Gives the observer, if it listens, a notice of the parts, joined.
template <class... Parts>
void notify(const Observer& observer, const Parts&... parts) {
  if (observer.notice) observer.notice(concat(parts...));
}

}  // namespace weir
