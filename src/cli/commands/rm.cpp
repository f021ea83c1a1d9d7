#include <iostream>

#include "base/ascii.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/input.h"
#include "weir/hub.h"

namespace weir::cli {
namespace {

class Rm final : public Command {
 public:
  Options options() override {
    return {positional("MODEL", Option::Kind::repo,
                       "OWNER/NAME, or OWNER/NAME:QUANT for one of its files", id_),
            flag("--yes", "Do not ask first", yes_)};
  }

  void run() override {
    std::string deleted;
    const std::uint64_t freed =
        remove_model(id_, [&](const std::string& what, std::uint64_t bytes) {
          if (!yes_) ask(what, bytes);
          deleted = what;
        });
    print_text(Stream::output,
               concat("Deleted ", deleted, ", which freed ", format_bytes(freed), ".\n"));
    if (freed == 0) notice("other revisions or links still have its files");
  }

 private:
  static void ask(const std::string& what, std::uint64_t bytes) {
    if (!input_is_terminal()) {
      fail(ErrorKind::invalid_argument, "this would delete ", what, " (", format_bytes(bytes),
           "); add --yes to do so");
    }
    print_text(Stream::error, concat("Delete ", what, " (", format_bytes(bytes),
                                     ")? Other programs share this cache. [y/N] "));
    std::string line;
    std::getline(std::cin, line);
    const std::string answer = lower_case(trim(line));
    if (answer != "y" && answer != "yes") fail(ErrorKind::resources, "nothing was deleted");
  }

  std::string id_;
  bool yes_ = false;
};

}  // namespace

std::unique_ptr<Command> make_rm() { return std::make_unique<Rm>(); }

}  // namespace weir::cli
