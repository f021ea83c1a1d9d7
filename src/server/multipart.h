#pragma once

#include <map>
#include <string>
#include <string_view>

namespace weir::server {

/// Whether a Content-Type is multipart/form-data.
bool is_multipart(std::string_view content_type);

/// The parts of such a body (RFC 7578) by name, as views of it, in time linear in its size. Throws
/// an ApiError if it is malformed or cut short, repeats a name, or has over 64 parts.
std::map<std::string, std::string_view> split_multipart(std::string_view content_type,
                                                        std::string_view body);

}  // namespace weir::server
