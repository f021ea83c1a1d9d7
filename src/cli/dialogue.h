#pragma once

#include <map>
#include <optional>
#include <string>

#include "cli/interrupt.h"
#include "cli/option.h"
#include "weir/engine.h"
#include "weir/image_file.h"

namespace weir::cli {

/// A conversation and the settings of its replies, as `weir run` and `weir batch` take them.
struct Dialogue {
  /// --system, --schema, --think, --raw, and the options of a request.
  Options options();

  /// After the options: checks them together, and reads the schema.
  void settle();

  /// Warns if the model is asked to think, and cannot.
  void check_thinking(const Model& model) const;

  /// Empty removes it.
  void set_system(std::string text);

  /// The image goes before the text of the next message.
  void attach(const Model& model, const std::string& path);

  /// The conversation so far and then `message`. In raw mode each message stands alone.
  Request request_for(const Model& model, const Message& message) const;

  /// Shows the reply as it comes.
  Reply answer(Engine& engine, const Request& asked, InterruptGuard& interrupts) const;

  Conversation conversation;
  Request request;
  std::vector<MessageImage> attached;
  /// The files of a chat's images in base64, by their scaled images' digests, for saving it.
  std::optional<std::map<std::array<std::uint64_t, 2>, std::string>> image_files;
  std::optional<std::string> system;
  std::optional<std::string> schema_file;
  int image_pixels = default_image_pixels;
  bool think = false;
  bool no_think = false;
  bool raw = false;
  bool json = false;
  bool logprobs = false;
};

}  // namespace weir::cli
