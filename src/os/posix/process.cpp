#include "os/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "base/format.h"

namespace weir::system {
namespace {

std::atomic<void (*)()> interrupt_handler;
struct sigaction previous_action;

}  // namespace

void prepare_process() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // A closed standard stream's number would go to the next file opened, such as a download.
  for (int stream = 0; stream < 3; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

void allow_many_files() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  // macOS gives no hard limit, and yet refuses more than this.
  limit.rlim_cur =
      limit.rlim_max == RLIM_INFINITY ? std::max<rlim_t>(limit.rlim_cur, 10'240) : limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

bool needs_address_reuse() { return true; }

int process_id() { return ::getpid(); }

std::filesystem::path user_folder() {
  if (const char* home = std::getenv("HOME"); home && *home != '\0') return home;
  const passwd* user = ::getpwuid(::getuid());
  return user ? user->pw_dir : "";
}

std::string certificate_file() {
#ifndef __APPLE__
  for (const char* file :
       {"/etc/ssl/certs/ca-certificates.crt",                 // Debian, Arch and Alpine.
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Red Hat.
        "/etc/ssl/ca-bundle.pem",                             // SUSE.
        "/etc/ssl/cert.pem", "/data/data/com.termux/files/usr/etc/tls/cert.pem"}) {
    if (::access(file, R_OK) == 0) return file;
  }
#endif
  return {};
}

InterruptHandler::InterruptHandler(void (*handler)()) {
  interrupt_handler = handler;
  struct sigaction action {};  // With no SA_RESTART, the line reader's read returns.
  action.sa_handler = [](int) { interrupt_handler.load()(); };
  ::sigaction(SIGINT, &action, &previous_action);
}

InterruptHandler::~InterruptHandler() { ::sigaction(SIGINT, &previous_action, nullptr); }

void die_of_interrupt() {
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
  std::_Exit(128 + SIGINT);
}

void* load_library(const std::string& name) {
  return ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* find_symbol(void* library, const char* name) { return ::dlsym(library, name); }

std::string cuda_driver_name() { return "libcuda.so.1"; }
std::string cublas_name(int version) { return concat("libcublasLt.so.", version); }

std::string format_time(const std::string& format, std::time_t time, Zone zone) {
  std::tm parts{};
  (zone == Zone::utc ? ::gmtime_r : ::localtime_r)(&time, &parts);
  std::array<char, 1024> text;
  return {text.data(), std::strftime(text.data(), text.size(), format.c_str(), &parts)};
}

}  // namespace weir::system
