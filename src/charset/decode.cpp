#include "charset/decode.h"

#include <unicode/ucnv.h>

#include <algorithm>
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

Decoded decode(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  const auto size = static_cast<std::int32_t>(bytes.size());
  std::int32_t mark = 0;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size follows.
  const char* marked = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
  Decoded decoded{.encoding = marked ? marked : "UTF-8"};
  const icu::LocalUConverterPointer from(ucnv_open(marked ? marked : "UTF-8", &status));
  ucnv_setToUCallBack(from.getAlias(), substitute, &decoded.is_exact, nullptr, nullptr, &status);

  // At worst, each byte becomes the three of U+FFFD. Pages that are not written take no memory.
  const auto room = static_cast<std::int32_t>(std::min<std::size_t>(3 * bytes.size(), INT32_MAX));
  const auto text = std::make_unique_for_overwrite<char[]>(room);
  const std::int32_t length = ucnv_toAlgorithmic(UCNV_UTF8, from.getAlias(), text.get(), room,
                                                 bytes.data() + mark, size - mark, &status);
  if (U_FAILURE(status)) {
    fail(ErrorKind::invalid_argument, "cannot decode the text as ", decoded.encoding, " (",
         u_errorName(status), "); send it as UTF-8");
  }
  decoded.text.assign(text.get(), length);
  return decoded;
}

}  // namespace weir::charset
