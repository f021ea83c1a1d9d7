// hub resolve|pull|is_id ID, or hub list. Notices, progress and an error's kind go to stderr.
#include "hub/hub.h"

#include <array>
#include <iostream>

#include "weir/error.h"

int main(int argc, char** argv) try {
  const std::string_view command = argc > 1 ? argv[1] : "";
  const std::string_view id = argc > 2 ? argv[2] : "";
  const weir::Observer observer{
      .notice = [](std::string_view message) { std::cerr << "notice: " << message << '\n'; },
      .progress =
          [](std::string_view task, std::uint64_t done, std::uint64_t total) {
            if (done == total) std::cerr << "done: " << task << '\n';
          },
  };
  if (command == "resolve") std::cout << weir::hub::resolve(id, observer).native();
  if (command == "pull") std::cout << weir::hub::pull(id, observer).native();
  if (command == "is_id") std::cout << weir::hub::is_id(id);
  if (command == "list") {
    for (const auto& model : weir::hub::list()) std::cout << model.id << ' ' << model.bytes << '\n';
  }
} catch (const weir::Error& error) {
  constexpr std::array kinds = {"invalid_argument", "context_overflow", "bad_model", "hub_refused",
                                "network",          "resources",        "internal"};
  std::cerr << kinds[static_cast<int>(error.kind())] << ": " << error.what() << '\n';
  return 1;
}
