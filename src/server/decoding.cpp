#include "server/decoding.h"

#include <openssl/evp.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <memory>
#include <new>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/preparation.h"
#include "charset/decode.h"
#include "server/api_error.h"
#include "server/http.h"

namespace weir::server {
namespace {

using Piece = std::array<char, 64 << 10>;

void append(std::string& out, const Piece& piece, std::size_t size, std::size_t max_bytes) {
  if (out.size() + size > max_bytes) {
    throw ApiError(413, "request_too_large",
                   concat("the body is larger than ", format_bytes(max_bytes),
                          " once decompressed; --max-body raises the limit"));
  }
  Preparation::charge(2 * size);  // The text, and a decoder's window on it.
  out.append(piece.data(), size);
}

[[noreturn]] void damaged(const char* reason) {
  throw ApiError(400, "invalid_encoding",
                 concat("the body does not match its Content-Encoding: ", reason));
}

std::string from_zlib(std::string& body, std::size_t max_bytes) {
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(body.data()),
                  .avail_in = static_cast<uInt>(body.size())};
  constexpr int either_header = 32;
  if (inflateInit2(&stream, MAX_WBITS + either_header) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::string out;
  for (Piece piece;;) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END)
      damaged(stream.msg ? stream.msg : "it is cut off");
    append(out, piece, piece.size() - stream.avail_out, max_bytes);
    if (status != Z_STREAM_END) continue;
    if (stream.avail_in == 0) return out;
    inflateReset(&stream);  // Another member follows.
  }
}

std::string from_zstd(const std::string& body, std::size_t max_bytes) {
  const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                        ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_inBuffer input{body.data(), body.size(), 0};
  std::string out;
  for (Piece piece;;) {
    ZSTD_outBuffer output{piece.data(), piece.size(), 0};
    const std::size_t wanted = ZSTD_decompressStream(context.get(), &output, &input);
    if (ZSTD_isError(wanted)) damaged(ZSTD_getErrorName(wanted));
    append(out, piece, output.pos, max_bytes);
    if (input.pos < input.size) continue;
    if (wanted == 0) return out;
    if (output.pos < output.size) damaged("it is cut off");
  }
}

}  // namespace

std::string decompress(std::string body, std::string_view encoding, std::size_t max_bytes) {
  const std::string name = lower_case(encoding);
  if (name.empty() || name == "identity") return body;
  if (name == "gzip" || name == "x-gzip" || name == "deflate") return from_zlib(body, max_bytes);
  if (name == "zstd") return from_zstd(body, max_bytes);
  throw ApiError(415, "invalid_encoding",
                 concat("Content-Encoding must be gzip, deflate or zstd, not ", quote(encoding)));
}

std::string decode_json(std::string bytes) {
  charset::Decoded body = charset::decode(std::exchange(bytes, {}));
  if (!body.is_exact || body.text.find('\0') != body.text.npos) {
    throw Error(ErrorKind::invalid_argument,
                concat("the body is not ", body.encoding,
                       " text; send UTF-8, or UTF-16 with a byte-order mark"),
                {}, "json_invalid");
  }
  return std::move(body.text);
}

std::string to_base64(std::span<const std::byte> bytes) {
  std::string digits(4 * (bytes.size() / 3 + 1) + 1, '\0');
  digits.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(digits.data()),
                                reinterpret_cast<const unsigned char*>(bytes.data()),
                                static_cast<int>(bytes.size())));
  return digits;
}

}  // namespace weir::server
