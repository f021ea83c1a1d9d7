#include "weir/quantize.h"

#include "cli/command.h"
#include "cli/console.h"
#include "cli/input.h"
#include "cli/open_options.h"
#include "cli/shared_options.h"

namespace weir::cli {
namespace {

class Quantize final : public Command {
 public:
  Options options() override {
    return join(
        {{model_argument(model_name_),
          positional("OUT", Option::Kind::path, "A new or empty folder for the copy", folder_),
          choice("--quant", "The weights' precision; auto is q4", options_.quant,
                 {Quant::automatic, Quant::q4, Quant::q8}),
          number("--bits", "At q4, the most bits a weight on average (5)",
                 options_.bits_per_weight),
          path("--calibration", "TEXTFILE",
               "Text like that which the model will meet; otherwise it writes its own",
               calibration_file_),
          mmproj_option(open_), lora_option(open_), yarn_option(open_),
          flag("--no-mtp", "Leave the MTP head out", options_.no_mtp),
          count("--calibration-tokens", "The most tokens of it to use (16384)",
                options_.calibration_tokens, 1)},
         processor_options(options_.isa, options_.threads)});
  }

  void run() override {
    if (calibration_file_) options_.calibration = read_document(*calibration_file_);
    const Observer observer = console_observer();
    quantize(Model::open(model_name_, observer, open_), folder_, options_, observer);
    print_text(Stream::output, folder_ + '\n');
  }

 private:
  std::string model_name_;
  OpenOptions open_;
  std::string folder_;
  std::optional<std::string> calibration_file_;
  QuantizeOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_quantize() { return std::make_unique<Quantize>(); }

}  // namespace weir::cli
