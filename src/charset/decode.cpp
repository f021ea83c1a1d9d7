#include "charset/decode.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

#include "base/error.h"

namespace weir::charset {
namespace {

/// ICU's usual substitution of U+FFFD, which also clears the bool at `is_exact`.
void substitute(const void* is_exact, UConverterToUnicodeArgs* arguments, const char* bytes,
                std::int32_t size, UConverterCallbackReason reason, UErrorCode* status) {
  if (reason <= UCNV_IRREGULAR) *static_cast<bool*>(const_cast<void*>(is_exact)) = false;
  UCNV_TO_U_CALLBACK_SUBSTITUTE(nullptr, arguments, bytes, size, reason, status);
}

}  // namespace

struct Decoder::State {
  const char* encoding = "UTF-8";
  bool is_exact = true;
  icu::LocalUConverterPointer from, to;
  std::array<UChar, 1024> pivot;
  UChar* pivot_source = pivot.data();
  UChar* pivot_target = pivot.data();
};

Decoder::Decoder() : state_(std::make_unique<State>()) {}
Decoder::~Decoder() = default;

Decoded Decoder::decode(std::string_view bytes, bool is_last) {
  auto& [encoding, is_exact, from, to, pivot, pivot_source, pivot_target] = *state_;
  UErrorCode status = U_ZERO_ERROR;
  if (from.isNull()) {
    const std::string start(bytes.substr(0, 8));
    std::int32_t mark = 0;
    const char* marked = ucnv_detectUnicodeSignature(
        start.data(), static_cast<std::int32_t>(start.size()), &mark, &status);
    if (marked) encoding = marked;
    bytes.remove_prefix(mark);
    from.adoptInstead(ucnv_open(encoding, &status));
    to.adoptInstead(ucnv_open("UTF-8", &status));
    ucnv_setToUCallBack(from.getAlias(), substitute, &is_exact, nullptr, nullptr, &status);
  }
  std::string text;
  text.reserve(bytes.size());
  const char* source = bytes.empty() ? "" : &bytes.front();
  const char* const end = source + bytes.size();
  for (bool has_more = U_SUCCESS(status); has_more;) {
    std::array<char, 1 << 14> piece;
    char* target = piece.data();
    status = U_ZERO_ERROR;
    ucnv_convertEx(to.getAlias(), from.getAlias(), &target, piece.data() + piece.size(), &source,
                   source + std::min<std::ptrdiff_t>(end - source, INT32_MAX), pivot.data(),
                   &pivot_source, &pivot_target, pivot.data() + pivot.size(), 0,
                   static_cast<UBool>(is_last), &status);
    text.append(piece.data(), target);
    has_more = status == U_BUFFER_OVERFLOW_ERROR;
  }
  if (U_FAILURE(status)) {
    fail(ErrorKind::invalid_argument, "cannot decode the text as ", encoding, " (",
         u_errorName(status), "); send it as UTF-8");
  }
  return {std::move(text), encoding, is_exact};
}

Decoded decode(std::string_view bytes) { return Decoder().decode(bytes, true); }

std::string fold_case(std::string_view text) {
  std::string folded;
  return icu::UnicodeString::fromUTF8(text).foldCase().toUTF8String(folded);
}

}  // namespace weir::charset
