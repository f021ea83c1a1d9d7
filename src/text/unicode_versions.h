// The `tokenizers` library splits text by Unicode 16 and normalises it by Unicode 9. Debian 12's
// PCRE2 has Unicode 14 and its utf8proc has 15. These two functions close the gaps.
#pragma once

namespace weir::text {

/// A character that PCRE2 puts in the class (letter, mark, number, space or none of them) that the
/// library gives to `code`, and that is as long in UTF-8. For most, it is `code` itself.
char32_t stand_in_for_splitting(char32_t code);

/// Whether utf8proc would reorder or compose a character that the library leaves alone.
bool is_newer_than_nfc(char32_t code);

}  // namespace weir::text
