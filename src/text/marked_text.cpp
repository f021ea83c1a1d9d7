#include "text/marked_text.h"

#include <algorithm>
#include <utility>

namespace weir::text {

MarkedText::MarkedText(std::string bytes, bool from_user) : bytes_(std::move(bytes)) {
  if (from_user) mark({0, size()});
}

void MarkedText::append(std::string_view bytes, bool from_user) {
  if (from_user) mark({size(), size() + bytes.size()});
  bytes_ += bytes;
}

void MarkedText::append(const MarkedText& other, Span part) {
  const auto& spans = other.user_spans_;
  auto span = std::partition_point(spans.begin(), spans.end(),
                                   [&](Span earlier) { return earlier.end <= part.begin; });
  for (; span != spans.end() && span->begin < part.end; ++span) {
    mark({size() + std::max(span->begin, part.begin) - part.begin,
          size() + std::min(span->end, part.end) - part.begin});
  }
  bytes_.append(other.bytes_, part.begin, part.end - part.begin);
}

MarkedText MarkedText::slice(Span part) const {
  MarkedText out;
  out.append(*this, part);
  return out;
}

void MarkedText::mark(Span span) {
  if (span.begin == span.end) return;
  if (!user_spans_.empty() && user_spans_.back().end == span.begin) {
    user_spans_.back().end = span.end;
  } else {
    user_spans_.push_back(span);
  }
}

}  // namespace weir::text
