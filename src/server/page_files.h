#pragma once

#include <span>
#include <string_view>

namespace weir::server {

struct PageFile {
  std::string_view name;
  std::string_view bytes;
};

/// The build writes its definition, from the list in web/embed.cmake.
std::span<const PageFile> page_files();

}  // namespace weir::server
