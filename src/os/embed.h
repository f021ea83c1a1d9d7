// Files as a part of the program. The assembler reads a megabyte at once, where the compiler would
// take seconds over an array.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#if defined(_WIN32)
#define WEIR_CONSTANTS ".rdata, \"dr\""
#elif defined(__APPLE__)
#define WEIR_CONSTANTS "__TEXT, __const"
#else
#define WEIR_CONSTANTS ".rodata"
#endif

/// At global scope, defines `name` for `embedded`: the file's size, and 64 bytes on, the file.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WEIR_EMBED(name, path)                              \
  asm(".pushsection " WEIR_CONSTANTS "\n.balign 64\n" #name \
      ": .quad 2f - 1f\n.balign 64\n"                       \
      "1: .incbin \"" path "\"\n2:\n.popsection");          \
  [[gnu::visibility("hidden")]] extern const char name[] asm(#name)
// NOLINTEND(bugprone-macro-parentheses)

namespace weir {

inline std::string_view embedded(const char* name) {
  std::uint64_t size = 0;
  std::memcpy(&size, name, sizeof size);
  return {name + 64, size};
}

}  // namespace weir
