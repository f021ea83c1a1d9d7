#include <fmt/core.h>

#include <algorithm>

#include "base/format.h"
#include "cli/command.h"
#include "cli/console.h"
#include "json/json.h"
#include "weir/hub.h"

namespace weir::cli {
namespace {

void print_json(const std::vector<CachedModel>& models) {
  std::vector<Json> rows;
  rows.reserve(models.size());
  for (const auto& [id, path, bytes] : models) {
    rows.push_back(Json::object({{"id", id}, {"bytes", bytes}, {"path", path.native()}}));
  }
  print(Json(rows).line());
}

void print_table(const std::vector<CachedModel>& models) {
  if (models.empty()) notice("no model is downloaded yet; `weir pull OWNER/NAME` gets one");
  std::size_t width = 0;
  for (const CachedModel& model : models) width = std::max(width, model.id.size());
  for (const CachedModel& model : models) {
    print_text(Stream::output,
               fmt::format("{:<{}}  {:>10}\n", model.id, width, format_bytes(model.bytes)));
  }
}

class List final : public Command {
 public:
  Options options() override {
    return {flag("--json", "Print a JSON array, with each model's path", json_)};
  }

  void run() override { json_ ? print_json(cached_models()) : print_table(cached_models()); }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list() { return std::make_unique<List>(); }

}  // namespace weir::cli
