#include "weir/image_file.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <fstream>

#include "base/ascii.h"
#include "base/error.h"
#include "image/codecs.h"

namespace weir {
namespace {

void check_bytes(std::size_t bytes, const ImageLimits& limits) {
  if (bytes <= limits.bytes) return;
  fail(ErrorKind::invalid_argument, "the image's file is over the limit of ", limits.bytes,
       " bytes; scale it down, or compress it more");
}

/// What follows the comma of a data URL, or all of a text that is no URL.
std::string_view base64_of(std::string_view text) {
  if (text.find(':') == text.npos) return text;
  text = trim_left(text);
  const std::string head = lower_case(text.substr(0, std::min<std::size_t>(text.find(','), 1024)));
  if (!head.starts_with("data:")) {
    fail(ErrorKind::invalid_argument,
         "the image is an address, and Weir fetches nothing; send the file itself, as "
         "data:image/png;base64,...");
  }
  if (!head.ends_with(";base64") || !text.substr(head.size()).starts_with(',')) {
    fail(ErrorKind::invalid_argument,
         "the image's data URL is not in base64; write it as data:image/png;base64,...");
  }
  return text.substr(head.size() + 1);
}

/// Takes either alphabet, padded or not, with any white space. OpenSSL takes only the standard
/// form.
std::string decode_base64(std::string_view text, const ImageLimits& limits) {
  const Loan memory(2 * text.size());
  std::string digits(text);
  std::erase_if(digits,
                [](char letter) { return letter <= ' ' && blanks.find(letter) != blanks.npos; });
  std::ranges::replace(digits, '-', '+');
  std::ranges::replace(digits, '_', '/');
  digits.erase(digits.find_last_not_of('=') + 1);
  const std::size_t size = digits.size() * 3 / 4;
  check_bytes(size, limits);
  const bool is_cut_off = digits.size() % 4 == 1;
  digits.resize((digits.size() + 3) / 4 * 4, 'A');

  std::string bytes(digits.size() / 4 * 3, '\0');
  if (digits.size() > INT_MAX || digits.find('=') != digits.npos ||
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(digits.data()),
                      static_cast<int>(digits.size())) != std::ssize(bytes)) {
    fail(ErrorKind::invalid_argument,
         "the image is not valid base64; encode the file's bytes again");
  }
  if (is_cut_off) {
    fail(ErrorKind::invalid_argument, "the image's base64 is cut off; send the whole of it");
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

Image decode_image(std::string_view bytes, const ImageLimits& limits) {
  check_bytes(bytes.size(), limits);
  return image::develop(image::decode(bytes, limits.pixels));
}

Image decode_image_url(std::string_view text, const ImageLimits& limits) {
  if (text.size() > limits.characters) {
    fail(ErrorKind::invalid_argument, "the image's text has ", text.size(),
         " characters, and the limit is ", limits.characters, "; send a smaller file");
  }
  return decode_image(decode_base64(base64_of(text), limits), limits);
}

Image read_image(const std::filesystem::path& path, const ImageLimits& limits) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::string piece(1 << 16, '\0');
  while (file && bytes.size() <= limits.bytes) {
    file.read(piece.data(), std::ssize(piece));
    bytes.append(piece, 0, file.gcount());
  }
  if (!file && !file.eof()) {
    const char* cause = std::strerror(errno);
    const bool is_address = path.string().find(":/") != std::string::npos;
    fail(
        ErrorKind::invalid_argument, "cannot read the image ", quote(path.string()), ": ",
        is_address ? "Weir fetches nothing; download it first" : concat(cause, "; check the path"));
  }
  try {
    return decode_image(bytes, limits);
  } catch (const Error& error) {
    fail(error.kind(), quote(path.string()), ": ", error.what());
  }
}

}  // namespace weir
