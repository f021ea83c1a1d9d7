#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "json/cursor.h"
#include "weir/decide.h"
#include "weir/image_file.h"

namespace weir::decide {

using Parts = std::map<std::string, std::string_view>;

/// Turns one request's values into the text that a prompt holds, and decodes its images.
class PassageReader {
 public:
  PassageReader(const Cursor& assets, const Parts& parts);

  /// A string as it is, or an object or an array as Python's json.dumps writes it. Within a string,
  /// an asset's reference gives way to its image.
  Passage read(const Cursor& field);

  /// The same, but an array that holds an `image_url` part is a chat message's list of parts.
  Passage read_state(const Cursor& field);

  /// From a data URL, or bare base64.
  Image read_image(const Cursor& field);

  /// Throws if an asset has had no place in any text.
  void finish() const;

 private:
  struct Asset {
    Cursor field;
    Image image;
    bool used = false;
  };

  Image decode(const Cursor& field, std::string_view source, bool encoded);
  void write(Passage& out, const Json& value);
  void write_text(Passage& out, std::string_view text, bool escaped);

  std::vector<Asset> assets_;  ///< The longest reference first.
  int images_ = 0;
  int placed_ = 0;
};

}  // namespace weir::decide
