#include "weir/request.h"

#include "base/format.h"

namespace weir {

std::string to_string(const CacheMiss& miss) {
  switch (miss.cause) {
    case CacheMiss::Cause::changed:
      return concat("the prompt changed at token ", miss.parted_at,
                    miss.turn ? concat(", in turn ", *miss.turn) : "");
    case CacheMiss::Cause::evicted:
      return concat("the first ", miss.parted_at,
                    " tokens had been read, but were evicted; raise --cache-size");
    case CacheMiss::Cause::preempted:
      return concat("it was preempted after ", miss.parted_at,
                    " tokens, and memory could not keep them all; lower --streams");
    default: return "no earlier prompt began as this one does";
  }
}

}  // namespace weir
