// This process: its start, Ctrl-C, its libraries and its clock.
#pragma once

#include <ctime>
#include <filesystem>
#include <string>

namespace weir::system {

/// For the start of a program. A write that cannot succeed then fails, and does not end it.
void prepare_process();

/// Lifts the usual limit of open files, which would be a server's limit on connections.
void allow_many_files();

/// Whether a server needs SO_REUSEADDR to listen again at once. On Windows it does not, and the
/// option would let a second server take a port that is in use.
bool needs_address_reuse();

int process_id();

/// A path that opens the running program.
std::filesystem::path executable();

/// The user's home folder, or an empty path.
std::filesystem::path user_folder();

/// The system's bundle of trusted certificates. It is empty where libcurl asks the system itself.
std::string certificate_file();

/// While one lives, Ctrl-C calls `handler`, as a signal or on a thread of its own, and ends a read
/// from the terminal. Only one may live at a time.
class InterruptHandler {
 public:
  explicit InterruptHandler(void (*handler)());
  ~InterruptHandler();
  InterruptHandler(const InterruptHandler&) = delete;
  InterruptHandler& operator=(const InterruptHandler&) = delete;
};

/// Ends the process as Ctrl-C would have, so that a calling script stops too.
[[noreturn]] void die_of_interrupt();

/// A shared library, which is never unloaded. Null if it cannot be loaded.
void* load_library(const std::string& name);
void* find_symbol(void* library, const char* name);

/// What this system calls NVIDIA's driver, and cuBLASLt of that major version.
std::string cuda_driver_name();
std::string cublas_name(int version);

enum class Zone { local, utc };

/// As glibc's strftime.
std::string format_time(const std::string& format, std::time_t time, Zone zone);

}  // namespace weir::system
