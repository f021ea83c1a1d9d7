#include "os/windows/win32.h"

#include <aclapi.h>
#include <io.h>
#include <sddl.h>

#include <array>
#include <bit>
#include <cerrno>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace weir::win32 {
namespace {

/// The process's user, or the owner of what it makes, which for an administrator is the group.
template <TOKEN_INFORMATION_CLASS which>
PSID own_identity() {
  // Either answer begins with a pointer into the rest of it.
  static std::array<PSID, 2 + SECURITY_MAX_SID_SIZE / sizeof(PSID) + 1> answer;
  static const bool is_known = [] {
    DWORD size = 0;
    return ::GetTokenInformation(::GetCurrentProcessToken(), which,
                                 static_cast<void*>(answer.data()), sizeof answer, &size);
  }();
  if (!is_known) fail(ErrorKind::resources, "Windows does not say who the user is");
  return answer[0];
}

}  // namespace

HANDLE handle_of(int descriptor) {
  if (descriptor < 0) return INVALID_HANDLE_VALUE;
  return std::bit_cast<HANDLE>(::_get_osfhandle(descriptor));
}

bool set_errno() {
  const DWORD code = ::GetLastError();
  const auto meaning = std::system_category().default_error_condition(static_cast<int>(code));
  errno = code == ERROR_NO_DATA || code == ERROR_BROKEN_PIPE ? EPIPE
          : code == ERROR_SHARING_VIOLATION                  ? EBUSY
          : code == ERROR_FILENAME_EXCED_RANGE               ? ENAMETOOLONG
          : meaning.category() == std::generic_category()    ? meaning.value()
                                                             : EIO;
  return false;
}

// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): each call is given the size.
std::wstring widen(std::string_view text) {
  const auto size = static_cast<int>(text.size());
  std::wstring wide(size, L'\0');
  wide.resize(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string narrow(std::wstring_view text) {
  const auto size = static_cast<int>(text.size());
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(::WideCharToMultiByte(CP_UTF8, 0, text.data(), size, bytes.data(), 3 * size, nullptr,
                                     nullptr));
  return bytes;
}
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

std::string read_console_line(HANDLE console) {
  std::wstring line;
  // The console lets a line grow only as long as the buffer.
  for (std::wstring piece(1 << 16, L'\0'); !line.ends_with(L'\n');) {
    DWORD count = 0;
    if (!::ReadConsoleW(console, piece.data(), piece.size(), &count, nullptr) || count == 0)
      return {};
    line.append(piece, 0, count);
  }
  std::erase(line, L'\r');
  return narrow(line);
}

SECURITY_ATTRIBUTES* owner_only() {
  static SECURITY_ATTRIBUTES attributes = [] {
    char* user = nullptr;
    void* rights = nullptr;
    if (!::ConvertSidToStringSidA(own_identity<TokenUser>(), &user) ||
        !::ConvertStringSecurityDescriptorToSecurityDescriptorA(
            concat("D:P(A;OICI;FA;;;", user, ")(A;OICI;FA;;;SY)").c_str(), SDDL_REVISION_1, &rights,
            nullptr)) {
      throw std::bad_alloc();
    }
    ::LocalFree(user);
    return SECURITY_ATTRIBUTES{sizeof(SECURITY_ATTRIBUTES), rights, FALSE};
  }();
  return &attributes;
}

bool is_own(HANDLE file) {
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR memory = nullptr;
  if (::GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner, nullptr, nullptr,
                        nullptr, &memory) != ERROR_SUCCESS) {
    return false;
  }
  const std::unique_ptr<void, decltype(&::LocalFree)> held(memory, ::LocalFree);
  // On FAT, which has no owners, a file is everyone's.
  return owner == nullptr || ::IsWellKnownSid(owner, WinWorldSid) ||
         ::EqualSid(owner, own_identity<TokenUser>()) ||
         ::EqualSid(owner, own_identity<TokenOwner>());
}

}  // namespace weir::win32
