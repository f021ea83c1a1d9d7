// What the spelling of a path means.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace weir {

/// Throws if the user has none.
std::filesystem::path home_folder();

/// With the home folder for a leading "~", which a shell leaves alone after "=" and in quotes.
std::string expand_home(std::string_view path);

/// $XDG_CACHE_HOME, or else ~/.cache.
std::filesystem::path cache_folder();

/// What follows the last separator, which on Windows may be a backslash.
std::string_view last_name(std::string_view path);

/// Whether the last name starts with a dot, as do the "._" files that macOS puts beside a copy.
bool is_hidden(std::string_view path);

}  // namespace weir
