#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weir::hub {

inline constexpr std::string_view main_revision = "main";

struct Id {
  std::string repo;  ///< "OWNER/NAME", safe in a URL and in a path.
  std::string
      quant;  ///< What chooses a GGUF model: its quantisation, file or folder. May be empty.
  std::string revision{main_revision};  ///< A branch, a tag or a commit, safe in a path.

  /// "OWNER/NAME[:QUANT][@REVISION]".
  std::string text() const;
};

/// Nothing, unless the text is one of these, and obeys the hub's rules for names:
///
///   OWNER/NAME, then any of :QUANT or /FILE, and @REVISION
///   the same after hf://, hf.co/ or huggingface.co/
///   the address of a repository, a folder or a file, on the hub or at `endpoint`
std::optional<Id> parse_id(std::string_view text, std::string_view endpoint = {});

}  // namespace weir::hub
