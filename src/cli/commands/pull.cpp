#include "cli/command.h"
#include "cli/console.h"
#include "weir/hub.h"

namespace weir::cli {
namespace {

class Pull final : public Command {
 public:
  Options options() override {
    return {positional("REPO", Option::Kind::repo,
                       "OWNER/NAME, or OWNER/NAME:QUANT for a GGUF file", id_),
            flag("--force", "Download it even if it cannot run here", force_)};
  }

  void run() override {
    print_text(Stream::output, pull(id_, console_observer(), force_).string() + '\n');
  }

 private:
  std::string id_;
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> make_pull() { return std::make_unique<Pull>(); }

}  // namespace weir::cli
