// A file's bytes from the hub: all of them over several connections, or only its header.
#pragma once

#include <string>

#include "hub/blob.h"
#include "hub/http.h"
#include "os/file.h"

namespace weir::hub {

struct Address {
  std::string url;
  std::string path;  ///< In its repository.
  std::string what;  ///< Names the file in messages.
};

/// Writes the file to `target`, or throws. Its pieces are appended in order, so that it is hashed
/// as it grows, and can always be resumed. The observer hears only from this thread.
void download(HttpClient& http, const Address& address, const std::filesystem::path& target,
              const FileInfo& file, const Observer& observer);

/// Reads a file of `size` bytes by ranged requests, and keeps what it has read of its start.
File::Fetch read_remotely(std::shared_ptr<HttpClient> http, Address address, std::uint64_t size);

}  // namespace weir::hub
