#include "server/protocols/content.h"

#include <algorithm>

#include "base/image_memory.h"
#include "server/protocols/reading.h"
#include "weir/error.h"
#include "weir/image_file.h"

namespace weir::server {
namespace {

constexpr int low_detail_pixels = 512 * 512;
constexpr std::uint64_t max_decoded_pixels = 1'000'000'000;
constexpr std::uint64_t max_scaled_pixels = 256 << 20;  // 262,144 tokens, the longest context.
constexpr std::uint64_t held_bodies = 64;

bool is_image(const Cursor& part) {
  if (part.is_string()) return false;
  const std::string& type = part["type"].text();
  return type == "image_url" || type == "input_image" || type == "image";
}

/// The field that has an image's data, and the one that has its `detail`.
std::pair<Cursor, Cursor> locate(const Cursor& part) {
  constexpr std::string_view no_files = "this server keeps no files; send the image in base64";
  if (part["type"].text() == "image") {
    const Cursor source = part["source"];
    const std::string& type = source.required()["type"].one_of({"base64", "url", "file"});
    if (type == "file") unsupported(source, no_files);
    return {source[type == "url" ? "url" : "data"], part["detail"]};
  }
  const Cursor url = part["image_url"];
  if (!url && part["file_id"]) unsupported(part["file_id"], no_files);
  if (url.is_object()) return {url["url"], url["detail"]};
  return {url, part["detail"]};
}

void add_text(std::string_view text, std::string_view separator, Message& message) {
  const std::size_t since = message.images.empty() ? 0 : message.images.back().offset;
  if (message.content.size() > since && !text.empty()) message.content += separator;
  message.content += text;
}

}  // namespace

void ContentReader::add(const Cursor& content, std::string_view separator, Message& message) {
  if (!content.is_array()) {
    return add_text(read_content(content, separator), separator, message);
  }
  for (const Cursor& part : content.items()) add_part(part, separator, message);
}

void ContentReader::add_part(const Cursor& part, std::string_view separator, Message& message) {
  if (!is_image(part)) return add_text(read_part(part), separator, message);
  if (message.role != "user" && message.role != "tool") {
    unsupported(part, "an image goes in a user's message or a tool's result");
  }
  message.images.push_back({message.content.size(), read_image(part), true});
}

/// A request keeps its pixels until it ends, and they can be thousands of times its body. Its own
/// do not count, so one that is alone is never refused.
void ContentReader::require_room() const {
  const std::uint64_t max = held_bodies * context_.options.max_body_bytes();
  if (held_image_bytes() <= max + 3 * scaled_pixels_) return;
  throw ApiError(429, "server_busy",
                 concat("other requests hold over ", format_bytes(max),
                        " of images; try again shortly, or raise --max-body"));
}

Image ContentReader::read_image(const Cursor& part) {
  const auto [data, detail] = locate(part);
  const int given = context_.options.image_pixels;
  int budget = given > 0 ? given : default_image_pixels;
  if (detail && detail.one_of({"auto", "low", "high", "original"}) == "low") {
    budget = std::min(budget, low_detail_pixels);
  }
  const std::string& text = data.text();
  require_room();
  const auto area = [](const Image& image) { return image.rgb().size() / 3; };
  try {
    const Image whole = decode_image_url(text);
    Image scaled = context_.model.scale(whole, budget);
    decoded_pixels_ += area(whole);
    scaled_pixels_ += area(scaled);
    if (decoded_pixels_ <= max_decoded_pixels && scaled_pixels_ <= max_scaled_pixels) return scaled;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::resources) throw;
    part.refuse("cannot be used: ", error.what());
  }
  part.refuse("is one image too many: a request's images may have ", max_decoded_pixels,
              " pixels in all, and ", max_scaled_pixels,
              " once scaled; send fewer or smaller ones");
}

}  // namespace weir::server
