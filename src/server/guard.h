// Who may use the server. Each check throws an ApiError to refuse.
#pragma once

#include <string>
#include <vector>

#include "server/http.h"
#include "server/options.h"

namespace weir::server {

class Guard {
 public:
  Guard(const ServerOptions& options, bool loopback);

  /// Keeps web pages out. One can call a local server under its own name, by DNS rebinding, which
  /// shows in Host; or under the server's name, which shows in Origin.
  void check_site(const HttpHead& head) const;

  /// Takes a bearer token or `x-api-key`, in a time that says nothing of the key.
  std::string_view key_of(const HttpHead& head) const;  ///< Its digest, or empty.
  bool has_key(const HttpHead& head) const { return key_digests_.empty() || !key_of(head).empty(); }
  void check_key(const HttpHead& head) const;

 private:
  bool loopback_;
  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
  std::vector<std::string> key_digests_;
};

std::string sha256_hex(std::string_view text);

/// What a browser needs to read the answer to a request that `check_site` let through.
Headers cors_headers(const HttpHead& head);

}  // namespace weir::server
