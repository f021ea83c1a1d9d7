#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/decisions.h"
#include "cli/image_options.h"
#include "cli/log.h"
#include "cli/open_options.h"
#include "cli/shared_options.h"
#include "os/system.h"
#include "server/server.h"
#include "weir/engine.h"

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
            model_argument(model_name_),
            text("--host", "ADDRESS", "Where to listen (127.0.0.1)", options_.host),
            count("--port", "0 takes any free port (8080)", options_.port, 0, 65535),
            repeatable("--api-key", "KEY", "Clients must send this (WEIR_API_KEY); may be repeated",
                       keys_),
            flag("--no-api-key", "Listen beyond loopback with no key", options_.no_api_key),
            repeatable("--allow-host", "NAME", "Accept this Host, or * for any; may be repeated",
                       options_.allowed_hosts),
            repeatable("--allow-origin", "URL", "Let this web origin call, or *; may be repeated",
                       options_.allowed_origins),
            count("--streams", "Replies that run at once (16, or what fits)",
                  engine_options_.streams, 1),
            count("--queue", "Replies that may wait for a stream (256)", options_.queue, 0),
            count("--max-body", "The largest request, in MiB (32)", options_.max_body_mib, 1, 1024),
            count("--client-timeout", "Seconds that a client may stall (30)",
                  options_.client_timeout_seconds, 1),
            count("--keep-alive", "Seconds of silence in a stream before a keep-alive (5)",
                  options_.keep_alive_seconds, 1),
            flag("--keep-billing-line", "Keep Claude Code's first line, which defeats the cache",
                 options_.keep_billing_line),
            image_pixels_option(options_.image_pixels),
            mmproj_option(open_),
            lora_option(open_),
            yarn_option(open_),
            decision_temperature_option(options_.decision_temperature),
            stock_template_option(options_.departures),
        },
        engine_options(engine_options_),
    });
  }

  void run() override {
    settle_keys();
    system::keep_heaps_small();
    Log log;
    Observer logger = console_observer();
    logger.notice = std::bind_front(&Log::write, &log);
    server::Server server(options_, logger.notice);

    std::vector<std::string> notices;
    Observer recorder = logger;
    recorder.notice = [&](std::string_view message) {
      log.write(message);
      notices.emplace_back(message);
    };
    const Model model = open_model(model_name_, open_, recorder);
    Engine engine(model, engine_options_, logger);
    std::ranges::copy(engine.info().notices, std::back_inserter(notices));
    server.serve(engine, std::move(notices));
  }

 private:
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
  std::optional<std::string> model_name_;
  OpenOptions open_;
  server::ServerOptions options_;
  EngineOptions engine_options_;
};

}  // namespace

std::unique_ptr<Command> make_serve() { return std::make_unique<Serve>(); }

}  // namespace weir::cli
