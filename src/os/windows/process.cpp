#include "os/process.h"

#include <array>
#include <atomic>
#include <cstdlib>

#include "base/error.h"
#include "os/windows/win32.h"

namespace weir::system {
namespace {

std::atomic<void (*)()> interrupt_handler;

BOOL WINAPI on_control(DWORD event) {
  if (event != CTRL_C_EVENT) return FALSE;
  interrupt_handler.load()();
  ++win32::interrupts_handled;
  return TRUE;
}

}  // namespace

void prepare_process() {
  if (::GetACP() != CP_UTF8) {
    fail(ErrorKind::resources, "Weir needs Windows 10 of May 2019 or later, for its UTF-8 paths");
  }
}

void allow_many_files() {}

bool needs_address_reuse() { return false; }

int process_id() { return static_cast<int>(::GetCurrentProcessId()); }

std::filesystem::path executable() {
  std::wstring path(1 << 15, L'\0');
  path.resize(::GetModuleFileNameW(nullptr, path.data(), path.size()));
  return path;
}

// Not HOME, which Python ignores too, so that both find the hub's cache in one place.
std::filesystem::path user_folder() {
  const char* home = std::getenv("USERPROFILE");
  return home ? home : "";
}

std::string certificate_file() { return {}; }

InterruptHandler::InterruptHandler(void (*handler)()) {
  interrupt_handler = handler;
  ::SetConsoleCtrlHandler(on_control, TRUE);
}

InterruptHandler::~InterruptHandler() { ::SetConsoleCtrlHandler(on_control, FALSE); }

void die_of_interrupt() { ::ExitProcess(STATUS_CONTROL_C_EXIT); }

// Beside the program or in the system's folder, and never in the current one.
void* load_library(const std::string& name) {
  return ::LoadLibraryExA(name.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(library), name));
}

std::string cuda_driver_name() { return "nvcuda.dll"; }
std::string cublas_name(int version) { return concat("cublasLt64_", version, ".dll"); }

std::string format_time(const std::string& format, std::time_t time, Zone zone) {
  std::string ours = format;  // "%-d", with no leading zero, is "%#d" here.
  for (std::size_t at = 0; (at = ours.find('%', at)) < ours.size(); at += 2) {
    if (ours[at + 1] == '-') ours[at + 1] = '#';
  }
  std::tm parts{};
  zone == Zone::utc ? ::gmtime_s(&parts, &time) : ::localtime_s(&parts, &time);
  std::array<char, 1024> text;
  return {text.data(), std::strftime(text.data(), text.size(), ours.c_str(), &parts)};
}

}  // namespace weir::system
