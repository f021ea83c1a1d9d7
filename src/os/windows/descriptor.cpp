// A descriptor is the C runtime's, but is used through its handle, so no line end is translated.

#include "os/descriptor.h"

#include <io.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "os/terminal.h"
#include "os/windows/win32.h"

namespace weir {
namespace {

namespace fs = std::filesystem;
using win32::handle_of;
using win32::set_errno;

constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr std::int64_t ticks_before_1970 = 116'444'736'000'000'000;  // A tick is 100 ns.

/// Past 260 characters, a path needs this form unless the machine has opted in. The hub's cache has
/// such paths.
std::wstring unlimited(const fs::path& path) {
  std::error_code error;
  const std::wstring full = fs::absolute(path, error).lexically_normal().native();
  const bool is_long = full.size() >= MAX_PATH - 12 && !full.starts_with(LR"(\\)");
  return is_long ? LR"(\\?\)" + full : path.native();
}

/// Opens a file, a folder or a link itself, to ask about it or change it, but not for its bytes.
class Entry {
 public:
  Entry(const fs::path& path, DWORD rights)
      : handle_(::CreateFileW(unlimited(path).c_str(), rights, share_all, nullptr, OPEN_EXISTING,
                              FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT, nullptr)) {
  }
  Entry(const Entry&) = delete;
  ~Entry() {
    if (*this) ::CloseHandle(handle_);
  }

  explicit operator bool() const { return handle_ != INVALID_HANDLE_VALUE; }
  HANDLE get() const { return handle_; }

 private:
  HANDLE handle_;
};

OVERLAPPED place_at(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = offset >> 32;
  return place;
}

DWORD one_call(std::size_t bytes) { return std::min<std::size_t>(bytes, 1 << 30); }

/// Ctrl-Z at the start of a line is the end.
std::size_t read_console(HANDLE console, std::span<std::byte> out) {
  static std::string unread;
  if (unread.empty()) unread = win32::read_console_line(console);
  if (unread.starts_with('\x1A')) unread.clear();
  const std::size_t count = unread.copy(reinterpret_cast<char*>(out.data()), out.size());
  unread.erase(0, count);
  return count;
}

/// As UTF-16, since a change of the console's code page would outlast the program.
bool write_console(HANDLE console, std::span<const std::byte> bytes) {
  const std::wstring text =
      win32::widen({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  DWORD count = 0;
  return ::WriteConsoleW(console, text.data(), text.size(), &count, nullptr) || set_errno();
}

template <class Info>
bool ask(HANDLE file, FILE_INFO_BY_HANDLE_CLASS which, Info& info) {
  return ::GetFileInformationByHandleEx(file, which, &info, sizeof info) || set_errno();
}

template <class Info>
bool tell(HANDLE file, FILE_INFO_BY_HANDLE_CLASS which, Info info) {
  return ::SetFileInformationByHandle(file, which, &info, sizeof info) || set_errno();
}

/// All but whose it is, which takes far longer to learn.
std::optional<FileStatus> describe(HANDLE file) {
  if (file != INVALID_HANDLE_VALUE && ::GetFileType(file) != FILE_TYPE_DISK) return FileStatus{};
  FILE_BASIC_INFO basic{};
  FILE_STANDARD_INFO standard{};
  if (!ask(file, FileBasicInfo, basic) || !ask(file, FileStandardInfo, standard))
    return std::nullopt;
  // Other reparse points, such as OneDrive's, are files like any other.
  FILE_ATTRIBUTE_TAG_INFO tag{};
  const bool is_link = (basic.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) &&
                       ask(file, FileAttributeTagInfo, tag) &&
                       IsReparseTagNameSurrogate(tag.ReparseTag);
  const auto nanoseconds = [](LARGE_INTEGER time) {  // FAT has no time of change.
    return std::max<std::int64_t>(time.QuadPart - ticks_before_1970, 0) * 100;
  };
  return FileStatus{.stamp = {static_cast<std::uint64_t>(standard.EndOfFile.QuadPart),
                              nanoseconds(basic.LastWriteTime), nanoseconds(basic.ChangeTime)},
                    .is_file = !is_link && !standard.Directory,
                    .is_folder = !is_link && standard.Directory,
                    .is_removed = standard.DeletePending || standard.NumberOfLinks == 0};
}

std::optional<FileStatus> describe_with_owner(HANDLE file) {
  std::optional<FileStatus> status = describe(file);
  if (status) status->is_own = win32::is_own(file);
  return status;
}

bool set_write_time(HANDLE file, FileTime time) {
  FILE_BASIC_INFO basic{};  // A zero leaves a field as it is.
  basic.LastWriteTime.QuadPart =
      std::chrono::nanoseconds(time.time_since_epoch()).count() / 100 + ticks_before_1970;
  return tell(file, FileBasicInfo, basic);
}

/// Windows keeps readers from the bytes that are locked, so a data file's lock is past its end.
OVERLAPPED locked_byte(Locking kind) {
  return place_at(kind == Locking::lock_file ? 0 : std::uint64_t{1} << 62);
}

Lock take_lock(const Descriptor& file, Locking kind, DWORD flags) {
  OVERLAPPED place = locked_byte(kind);
  if (::LockFileEx(handle_of(file.get()), LOCKFILE_EXCLUSIVE_LOCK | flags, 0, 1, 0, &place))
    return Lock::taken;
  return ::GetLastError() == ERROR_LOCK_VIOLATION ? Lock::busy : Lock::unavailable;
}

}  // namespace

Descriptor::Descriptor(const fs::path& path, unsigned flags, Users users) {
  using namespace opening;
  // A handle with the right to append, and not that to write, writes at the end.
  const DWORD writing = flags & append ? FILE_GENERIC_WRITE & ~FILE_WRITE_DATA : GENERIC_WRITE;
  const DWORD disposition = flags & create_new ? CREATE_NEW
                            : flags & create   ? OPEN_ALWAYS
                                               : OPEN_EXISTING;
  const HANDLE file =
      ::CreateFileW(unlimited(path).c_str(), GENERIC_READ | (flags & opening::write ? writing : 0),
                    flags & no_writers ? share_all & ~FILE_SHARE_WRITE : share_all,
                    users == Users::owner ? win32::owner_only() : nullptr, disposition,
                    (flags & opening::write ? 0 : FILE_FLAG_BACKUP_SEMANTICS) |
                        (flags & no_link ? FILE_FLAG_OPEN_REPARSE_POINT : 0),
                    nullptr);
  if (file == INVALID_HANDLE_VALUE) {
    set_errno();
    return;
  }
  number_ = ::_open_osfhandle(reinterpret_cast<std::intptr_t>(file), 0);
  if (number_ < 0) ::CloseHandle(file);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::_close(number_);
}

std::optional<std::size_t> read_up_to(int descriptor, std::span<std::byte> out,
                                      std::optional<std::uint64_t> offset) {
  const HANDLE file = handle_of(descriptor);
  const bool is_console = !offset && system::is_terminal(descriptor);
  std::size_t done = 0;
  while (done < out.size()) {
    OVERLAPPED place = place_at(offset.value_or(0) + done);
    DWORD count = 0;
    if (is_console) {
      count = read_console(file, out.subspan(done));
    } else if (!::ReadFile(file, &out[done], one_call(out.size() - done), &count,
                           offset ? &place : nullptr) &&
               ::GetLastError() != ERROR_HANDLE_EOF && ::GetLastError() != ERROR_BROKEN_PIPE) {
      set_errno();
      return std::nullopt;
    }
    if (count == 0) break;
    done += count;
  }
  return done;
}

bool write_all(int descriptor, std::span<const std::byte> bytes,
               std::optional<std::uint64_t> offset) {
  const HANDLE file = handle_of(descriptor);
  if (!offset && system::is_terminal(descriptor)) return write_console(file, bytes);
  DWORD count = 0;
  for (std::size_t done = 0; done < bytes.size(); done += count) {
    OVERLAPPED place = place_at(offset.value_or(0) + done);
    if (!::WriteFile(file, &bytes[done], one_call(bytes.size() - done), &count,
                     offset ? &place : nullptr)) {
      return set_errno();
    }
  }
  return true;
}

bool sync(const Descriptor& file) {
  return ::FlushFileBuffers(handle_of(file.get())) || set_errno();
}

bool resize(const Descriptor& file, std::uint64_t size) {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  return tell(handle_of(file.get()), FileEndOfFileInfo, end);
}

// No file is sparse unless it asks to be.
bool extend(const Descriptor& file, std::uint64_t size) {
  const std::optional<FileStamp> stamp = stamp_of(file);
  return stamp && (stamp->size >= size || resize(file, size));
}

void share_with_group(const Descriptor& /*file*/) {}

bool set_modified(const Descriptor& file, FileTime time) {
  return set_write_time(handle_of(file.get()), time);
}

bool set_modified(const fs::path& path, FileTime time) {
  const Entry entry(path, FILE_WRITE_ATTRIBUTES);
  return entry ? set_write_time(entry.get(), time) : set_errno();
}

std::optional<FileStamp> stamp_of(const Descriptor& file) {
  const std::optional<FileStatus> status = describe(handle_of(file.get()));
  return status ? std::optional(status->stamp) : std::nullopt;
}

std::optional<FileStatus> status_of(const Descriptor& file) {
  return describe_with_owner(handle_of(file.get()));
}

std::optional<FileStatus> status_of(const fs::path& path) {
  const Entry entry(path, FILE_READ_ATTRIBUTES | READ_CONTROL);
  if (entry) return describe_with_owner(entry.get());
  set_errno();
  return std::nullopt;
}

Lock try_lock(const Descriptor& file, Locking kind) {
  return take_lock(file, kind, LOCKFILE_FAIL_IMMEDIATELY);
}

Lock wait_for_lock(const Descriptor& file, Locking kind) { return take_lock(file, kind, 0); }

bool make_private_folder(const fs::path& path) {
  return status_of(path) || ::CreateDirectoryW(unlimited(path).c_str(), win32::owner_only()) ||
         ::GetLastError() == ERROR_ALREADY_EXISTS || set_errno();
}

bool make_link(const fs::path& /*target*/, const fs::path& /*link*/) {
  errno = ENOSYS;
  return false;
}

bool rename_file(const fs::path& from, const fs::path& to) {
  if (::MoveFileExW(unlimited(from).c_str(), unlimited(to).c_str(), MOVEFILE_REPLACE_EXISTING))
    return true;
  set_errno();
  // Only this newer call, which only NTFS has, replaces a file that is open.
  std::error_code error;
  const std::wstring name = unlimited(fs::absolute(to, error));
  const std::size_t name_bytes = name.size() * sizeof(wchar_t);
  std::vector<FILE_RENAME_INFO> request(2 + name_bytes / sizeof(FILE_RENAME_INFO));
  request[0].Flags = FILE_RENAME_FLAG_REPLACE_IF_EXISTS | FILE_RENAME_FLAG_POSIX_SEMANTICS;
  request[0].FileNameLength = name_bytes;
  std::memcpy(reinterpret_cast<char*>(request.data()) + offsetof(FILE_RENAME_INFO, FileName),
              name.data(), name_bytes);
  const Entry entry(from, DELETE);
  return entry && ::SetFileInformationByHandle(entry.get(), FileRenameInfoEx, request.data(),
                                               request.size() * sizeof(FILE_RENAME_INFO));
}

bool remove_file(const fs::path& path) {
  return ::DeleteFileW(unlimited(path).c_str()) || set_errno();
}

}  // namespace weir
