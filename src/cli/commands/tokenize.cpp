#include "cli/command.h"
#include "cli/console.h"
#include "cli/input.h"
#include "cli/shared_options.h"
#include "json/json.h"
#include "weir/model.h"

namespace weir::cli {
namespace {

class Tokenize final : public Command {
 public:
  Options options() override { return {model_argument(model_name_)}; }

  void run() override {
    const Model model = Model::open(model_name_, console_observer());
    print(Json(model.tokenize(read_input())).line());
  }

 private:
  std::string model_name_;
};

}  // namespace

std::unique_ptr<Command> make_tokenize() { return std::make_unique<Tokenize>(); }

}  // namespace weir::cli
