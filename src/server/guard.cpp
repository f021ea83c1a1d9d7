#include "server/guard.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <boost/asio/ip/address_v4.hpp>

#include "base/ascii.h"
#include "base/format.h"
#include "base/hex.h"
#include "server/api_error.h"

namespace weir::server {
namespace {

std::string digest(std::string_view text) {
  std::string out(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(out.data()));
  return out;
}

/// "localhost" from "LocalHost:8080", and "[::1]" from "[::1]:8080".
std::string host_name(std::string_view authority) {
  const std::size_t bracket = authority.starts_with('[') ? authority.find(']') : 0;
  return lower_case(authority.substr(0, authority.find(':', bracket)));
}

bool names_loopback(const std::string& name) {
  boost::system::error_code not_an_address;
  const auto address = boost::asio::ip::make_address_v4(name, not_an_address);
  if (!not_an_address) return address.is_loopback();
  return name == "localhost" || name.ends_with(".localhost") || name == "[::1]";
}

bool allows(const std::vector<std::string>& list, const std::string& name) {
  return std::ranges::count(list, name) > 0 || std::ranges::count(list, "*") > 0;
}

}  // namespace

std::string sha256_hex(std::string_view text) {
  std::string digits;
  for (const unsigned char byte : digest(text)) digits += to_hex(byte, 2);
  return digits;
}

Guard::Guard(const ServerOptions& options, bool loopback)
    : loopback_(loopback), hosts_{lower_case(options.host)} {
  for (const std::string& host : options.allowed_hosts) hosts_.push_back(host_name(host));
  for (std::string_view origin : options.allowed_origins) {
    if (origin.ends_with('/')) origin.remove_suffix(1);
    origins_.push_back(lower_case(origin));
  }
  for (const std::string& key : options.api_keys) key_digests_.push_back(digest(key));
}

void Guard::check_site(const HttpHead& head) const {
  const std::string authority = lower_case(head.header("host"));
  const std::string host = host_name(authority);
  if (loopback_ && !authority.empty() && !names_loopback(host) && !allows(hosts_, host)) {
    throw ApiError(403, "host_not_allowed",
                   concat("the Host ", quote(host), " is not this server's; to allow it, start ",
                          "the server with --allow-host ", quote(host)));
  }
  const std::string origin = lower_case(head.header("origin"));
  const bool own = origin == "http://" + authority || origin == "https://" + authority;
  if (!origin.empty() && !own && !allows(origins_, origin)) {
    throw ApiError(403, "origin_not_allowed",
                   concat("the Origin ", quote(origin), " is not this server's; to allow it, ",
                          "start the server with --allow-origin ", quote(origin)));
  }
}

std::string_view Guard::key_of(const HttpHead& head) const {
  constexpr std::string_view scheme = "bearer ";
  const std::string_view authorization = head.header("authorization");
  const bool is_bearer = lower_case(authorization.substr(0, scheme.size())) == scheme;
  std::string_view found;
  for (const std::string_view key :
       {head.header("x-api-key"), is_bearer ? trim(authorization.substr(scheme.size())) : ""}) {
    const std::string given = digest(key);
    for (const std::string& known : key_digests_) {
      if (CRYPTO_memcmp(given.data(), known.data(), known.size()) == 0) found = known;
    }
  }
  return found;
}

void Guard::check_key(const HttpHead& head) const {
  if (has_key(head)) return;
  throw ApiError(401, "invalid_api_key",
                 "the API key is missing or wrong; send it as 'Authorization: Bearer KEY' or "
                 "'x-api-key: KEY'");
}

Headers cors_headers(const HttpHead& head) {
  const std::string_view origin = head.header("origin");
  if (origin.empty()) return {};
  Headers headers = {{"Access-Control-Allow-Origin", std::string(origin)}, {"Vary", "Origin"}};
  if (head.method == "OPTIONS") {
    headers.emplace_back("Access-Control-Allow-Methods", "GET, POST, DELETE");
    headers.emplace_back("Access-Control-Allow-Headers",
                         head.header("access-control-request-headers"));
    headers.emplace_back("Access-Control-Max-Age", "600");
  } else {
    headers.emplace_back("Access-Control-Expose-Headers", "*");
  }
  return headers;
}

}  // namespace weir::server
