#include <fmt/format.h>

#include <algorithm>

#include "base/format.h"
#include "cli/command.h"
#include "cli/console.h"
#include "json/json.h"
#include "weir/hub.h"

namespace weir::cli {
namespace {

struct Listed : CachedModel {
  explicit Listed(const CachedModel& cached) : CachedModel(cached) {
    try {
      const Model model = Model::open(id, {}, {.offline = true});
      quantisation = model.info().stored_type;
      const EngineInfo info = plan(model, {.draft = Draft::none, .shared = true});
      const bool is_gpu = info.options.device == DeviceKind::cuda;
      fit = info.resident_experts > 0
                ? (is_gpu ? "fits with experts in RAM" : "fits with experts on disk")
            : info.options.quant == Quant::q4 ? "fits at q4"
                                              : "fits";
    } catch (const Error& error) {
      fit = error.kind() == ErrorKind::resources ? "does not fit" : "cannot run";
    }
  }

  std::string quantisation;
  std::string_view fit;
};

void print_json(const std::vector<Listed>& models) {
  Json rows = Json::array();
  for (const Listed& model : models) {
    rows.push(Json::object(
        {{"id", model.id},
         {"bytes", model.bytes},
         {"path", model.path.string()},
         {"quantization", model.quantisation.empty() ? Json() : Json(model.quantisation)},
         {"fits", model.fit.starts_with("fits")}}));
  }
  print(rows.line());
}

void print_table(const std::vector<Listed>& models) {
  if (models.empty()) inform("no model is downloaded yet; `weir pull OWNER/NAME` gets one");
  std::size_t width = 0;
  for (const Listed& model : models) width = std::max(width, model.id.size());
  for (const Listed& model : models) {
    print_text(
        Stream::output,
        fmt::format("{:<{}}  {:>10}  {:<8}  {}\n", model.id, width, format_bytes(model.bytes),
                    model.quantisation.empty() ? "-" : model.quantisation, model.fit));
  }
}

class List final : public Command {
 public:
  Options options() override {
    return {flag("--json", "Print a JSON array, with each model's path", json_)};
  }

  void run() override {
    const std::vector<CachedModel> cached = cached_models();
    const std::vector<Listed> models(cached.begin(), cached.end());
    json_ ? print_json(models) : print_table(models);
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list() { return std::make_unique<List>(); }

}  // namespace weir::cli
