// To add a command: write commands/NAME.cpp, declare its maker here, and list it in main.cpp.
#pragma once

#include <memory>

#include "cli/option.h"

namespace weir::cli {

class Command {
 public:
  virtual ~Command() = default;

  /// What the command takes, bound to its own members.
  virtual Options options() = 0;

  /// Throws to fail. An Error of kind `invalid_argument` is a wrong call.
  virtual void run() = 0;
};

std::unique_ptr<Command> make_run();
std::unique_ptr<Command> make_serve();
std::unique_ptr<Command> make_batch();
std::unique_ptr<Command> make_decide();
std::unique_ptr<Command> make_pull();
std::unique_ptr<Command> make_list();
std::unique_ptr<Command> make_rm();
std::unique_ptr<Command> make_tokenize();
std::unique_ptr<Command> make_inspect();
std::unique_ptr<Command> make_quantize();
std::unique_ptr<Command> make_eval();
std::unique_ptr<Command> make_bench();

}  // namespace weir::cli
