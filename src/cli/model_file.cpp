#include "cli/model_file.h"

#include <toml++/toml.h>

#include <algorithm>

#include "cli/input.h"
#include "cli/serve_options.h"
#include "os/file.h"
#include "os/paths.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;

class ModelFile {
 public:
  explicit ModelFile(fs::path path) : path_(std::move(path)) {}

  template <class... Parts>
  [[noreturn]] void refuse(const toml::source_region& place, const Parts&... parts) const {
    fail(ErrorKind::invalid_argument, quote(path_.string()), ", line ", place.begin.line, ": ",
         parts...);
  }

  server::ModelSpec read_model(std::string_view id, const toml::node& node,
                               server::ModelSpec spec) const {
    if (!node.is_table() || id.empty())
      refuse(node.source(), "write each model as a table, [models.NAME]");
    spec.id = id;
    spec.source = beside(spec.id, Option::Kind::model);
    Options options = served_model_options(spec);
    options.push_back({"--model", "", "", [&](const std::string& name) { spec.source = name; },
                       Option::Kind::model});
    for (const auto& [key, value] : *node.as_table()) {
      if (value.is_table()) {
        refuse(key.source(), "a name with a dot needs quotes, as in [models.\"", id, '.', key.str(),
               "\"]");
      }
      std::string name = concat("--", key == "aliases" ? "alias" : key.str());
      std::ranges::replace(name, '_', '-');
      if (name == "--think" && value.value_exact<bool>() == false) name = "--no-think";
      const auto option = std::ranges::find(options, name, &Option::name);
      if (option == options.end() || key == "no_think" || key == "no-think") {
        refuse(key.source(), quote(key.str()),
               " is not an option of a model; docs/several-models.md lists them");
      }
      try {
        give(*option, value);
      } catch (const Error& error) {
        refuse(key.source(), key.str(), ": ", error.what());
      }
    }
    return spec;
  }

 private:
  void give(const Option& option, const toml::node& value) const {
    const bool takes_list = option.name == "--alias" || option.name == "--lora";
    if (const toml::array* list = value.as_array(); list && takes_list) {
      for (const toml::node& item : *list) give(option, item);
    } else if (option.kind == Option::Kind::flag) {
      if (!value.is_boolean()) fail(ErrorKind::invalid_argument, "it must be true or false");
      option.give("");
    } else if (const auto text = value.value_exact<std::string>()) {
      option.give(option.is_path() ? beside(*text, option.kind) : *text);
    } else if (const auto whole = value.value_exact<std::int64_t>()) {
      option.give(concat(*whole));
    } else if (const auto number = value.value_exact<double>()) {
      option.give(concat(*number));
    } else {
      fail(ErrorKind::invalid_argument, "it must be one text or number");
    }
  }

  /// A model's name is a path only if there is such a file.
  std::string beside(const std::string& name, Option::Kind kind) const {
    if (name.empty() || name == "none") return name;
    const fs::path path = path_.parent_path() / expand_home(name);
    return kind == Option::Kind::path || is_there(path) ? path.string() : name;
  }

  fs::path path_;
};

}  // namespace

std::vector<server::ModelSpec> read_model_file(const fs::path& path,
                                               const server::ModelSpec& common) {
  const ModelFile file(path);
  toml::table root;
  try {
    root = toml::parse(read_small_text("--config", path.string()));
  } catch (const toml::parse_error& error) {
    file.refuse(error.source(), "this is not TOML: ", quote(error.description()));
  }
  std::vector<std::pair<std::string_view, const toml::node*>> tables;
  for (const auto& [key, value] : root) {
    if (key != "models" || !value.is_table()) {
      file.refuse(
          key.source(), quote(key.str()),
          " is outside any model; begin each with [models.NAME], and give what all share as flags");
    }
    for (const auto& [id, table] : *value.as_table()) tables.emplace_back(id.str(), &table);
  }
  if (tables.empty())
    fail(ErrorKind::invalid_argument, quote(path.string()),
         " has no model; begin each with [models.NAME]");
  std::ranges::sort(tables, std::less(),
                    [](const auto& each) { return each.second->source().begin; });
  std::vector<server::ModelSpec> specs;
  specs.reserve(tables.size());
  for (const auto& [id, table] : tables) specs.push_back(file.read_model(id, *table, common));
  return specs;
}

}  // namespace weir::cli
