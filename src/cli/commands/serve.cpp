#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/decisions.h"
#include "cli/image_options.h"
#include "cli/log.h"
#include "cli/model_file.h"
#include "cli/serve_options.h"
#include "cli/shared_options.h"
#include "os/system.h"
#include "server/server.h"
#include "weir/hub.h"

namespace weir::cli {
namespace {

Option repeatable(std::string name, std::string value_name, std::string help,
                  std::vector<std::string>& target) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&target](const std::string& value) { target.push_back(value); }};
}

/// An empty value is most often an unset shell variable.
Option text(std::string name, std::string value_name, std::string help, std::string& target) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&target](const std::string& value) {
            if (value.empty()) fail(ErrorKind::invalid_argument, "it is empty; give a value");
            target = value;
          }};
}

class Serve final : public Command {
 public:
  Options options() override {
    return join({
        {
            {.name = "MODEL",
             .help =
                 "A folder, a file, a hub id such as Qwen/Qwen3.5-4B, or random:SHAPE; or several",
             .take = [this](const std::string& name) { names_.push_back(name); },
             .kind = Option::Kind::model,
             .repeats = true},
            flag("--all", "Serve every downloaded model", all_),
            path("--config", "FILE",
                 "A TOML file of models, with their names, options and defaults", config_),
            text("--host", "ADDRESS", "Where to listen (127.0.0.1)", options_.host),
            count("--port", "0 takes any free port (8080)", options_.port, 0, 65535),
            repeatable("--api-key", "KEY", "Clients must send this (WEIR_API_KEY); may be repeated",
                       keys_),
            flag("--no-api-key", "Listen beyond loopback with no key", options_.no_api_key),
            repeatable("--allow-host", "NAME", "Accept this Host, or * for any; may be repeated",
                       options_.allowed_hosts),
            repeatable("--allow-origin", "URL", "Let this web origin call, or *; may be repeated",
                       options_.allowed_origins),
            count("--queue", "Replies that may wait for a stream (256)", options_.queue, 0),
            count("--max-body", "The largest request, in MiB (32)", options_.max_body_mib, 1, 1024),
            count("--client-timeout", "Seconds that a client may stall (30)",
                  options_.client_timeout_seconds, 1),
            count("--keep-alive", "Seconds of silence in a stream before a keep-alive (5)",
                  options_.keep_alive_seconds, 1),
            flag("--keep-billing-line", "Keep Claude Code's first line, which defeats the cache",
                 options_.keep_billing_line),
            image_pixels_option(options_.image_pixels),
            count("--response-ttl", "Seconds that a response is stored; 0 stores none (86400)",
                  options_.response_ttl_seconds, 0),
            decision_temperature_option(options_.decision_temperature),
            stock_template_option(options_.departures),
        },
        served_model_options(common_),
    });
  }

  void run() override {
    settle_keys();
    options_.is_quiet = is_quiet;
    options_.memory = std::exchange(common_.engine.memory, 0);
    std::vector<server::ModelSpec> models = list_models();
    system::keep_heaps_small();
    Log log;
    server::Server server(options_, std::bind_front(&Log::write, &log));
    server.serve(std::move(models), console_observer());
  }

 private:
  std::vector<server::ModelSpec> list_models() const {
    check_ranges(common_.engine);
    std::vector<server::ModelSpec> models;
    const auto add = [&](const std::string& name) -> server::ModelSpec& {
      server::ModelSpec& spec = models.emplace_back(common_);
      spec.id = spec.source = name;
      return spec;
    };
    for (const std::string& name : names_) add(name);
    if (config_) std::ranges::move(read_model_file(*config_, common_), std::back_inserter(models));
    for (const CachedModel& cached : all_ ? cached_models() : std::vector<CachedModel>()) {
      if (std::ranges::count(models, cached.id, &server::ModelSpec::source) > 0) continue;
      server::ModelSpec& spec = add(cached.id);
      spec.is_optional = spec.open.offline = true;
    }
    if (all_ && models.empty()) {
      fail(ErrorKind::bad_model, "no model is downloaded yet; `weir pull OWNER/NAME` gets one");
    }
    if (models.empty()) add("");
    const bool has_file = !common_.open.mmproj.empty() && common_.open.mmproj != "none";
    if (models.size() > 1 && (has_file || !common_.open.lora.empty() || !common_.aliases.empty())) {
      fail(ErrorKind::invalid_argument,
           "--alias, --lora and --mmproj belong to one model; with several, give them in the file "
           "of --config");
    }
    return models;
  }

  /// An empty key is most often an unset shell variable, and must not open the server to all.
  void settle_keys() {
    const char* source = keys_.empty() ? "WEIR_API_KEY" : "--api-key";
    if (const char* variable = std::getenv(source); variable && keys_.empty())
      keys_.emplace_back(variable);
    for (const std::string& given : keys_) {
      if (trim(given).empty()) {
        fail(ErrorKind::invalid_argument, source, ": the key is empty; give one, or leave it out");
      }
      std::istringstream lines(given);  // No header can carry a line's end, so each line is a key.
      for (std::string line; std::getline(lines, line);) {
        if (!trim(line).empty()) options_.api_keys.emplace_back(trim(line));
      }
    }
    if (options_.no_api_key && !keys_.empty()) {
      fail(ErrorKind::invalid_argument, source, " and --no-api-key conflict; give one of them");
    }
  }

  std::vector<std::string> keys_;
  std::vector<std::string> names_;
  bool all_ = false;
  std::optional<std::string> config_;
  server::ModelSpec common_;
  server::ServerOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_serve() { return std::make_unique<Serve>(); }

}  // namespace weir::cli
