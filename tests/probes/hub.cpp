// hub resolve|pull|id NAME, or hub list. Notices, progress and an error's kind go to stderr.
#include "hub/hub.h"

#include <array>
#include <cstdlib>
#include <iostream>

#include "hub/id.h"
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
  if (command == "resolve" || command == "pull") {
    const auto location = command == "pull" ? weir::hub::locate_newest(id, observer)
                                            : weir::hub::locate(id, observer);
    if (location.download) location.download(observer);
    std::cout << location.path.string();
  }
  if (const auto found = command == "id" ? weir::hub::find_id(id) : std::nullopt) {
    const auto parsed = weir::hub::parse_id(*found, std::getenv("HF_ENDPOINT"));
    std::cout << (parsed ? parsed->text() : "?");
  }
  if (command == "list") {
    for (const auto& model : weir::hub::list()) std::cout << model.id << ' ' << model.bytes << '\n';
  }
} catch (const weir::Error& error) {
  constexpr std::array kinds = {"invalid_argument", "context_overflow", "bad_model", "hub_refused",
                                "network",          "resources",        "internal"};
  std::cerr << kinds[static_cast<int>(error.kind())] << ": " << error.what() << '\n';
  return 1;
}
