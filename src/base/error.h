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

/// "messages[2].role". A key that is not a plain word is quoted.
std::string format_field(const FieldPath& field);

/// Throws an `invalid_argument` about a field. The message is the field's path, then the parts.
template <class... Parts>
[[noreturn, gnu::cold]] void fail_field(const FieldPath& field, const Parts&... parts) {
  throw Error(ErrorKind::invalid_argument, concat(format_field(field), parts...), field);
}

/// Gives the observer, if it listens, a notice of the parts, joined.
template <class... Parts>
void notify(const Observer& observer, const Parts&... parts) {
  if (observer.notice) observer.notice(concat(parts...));
}

}  // namespace weir
