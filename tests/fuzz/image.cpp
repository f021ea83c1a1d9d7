// An input is tried as a file and as a URL, and what decodes is scaled.
#include <zlib.h>

#include "fuzz/fuzz.h"
#include "image/resize.h"
#include "weir/image_file.h"

namespace {

/// Puts the checksums of a PNG file's chunks right, or libpng would refuse every mutation.
std::string with_checksums(std::string file) {
  auto* bytes = reinterpret_cast<unsigned char*>(file.data());
  for (std::size_t at = 8; file.starts_with("\x89PNG") && at + 12 <= file.size();) {
    std::size_t length = 0;
    for (int i = 0; i < 4; ++i) length = length << 8 | bytes[at++];
    if (at + length + 8 > file.size()) break;
    const auto sum = crc32(0, bytes + at, length + 4);
    at += length + 4;
    for (int shift = 24; shift >= 0; shift -= 8) bytes[at++] = sum >> shift;
  }
  return file;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace weir;
  const std::string input = with_checksums({data, size});
  for (const auto decode : {decode_image, decode_image_url}) {
    try {
      const Image whole = decode(input, {.pixels = 1 << 16});
      image::resize(whole, image::fit({whole.width(), whole.height()}, 32, 1 << 10, 1 << 12));
      fuzz::accept();
    } catch (const Error& error) {
      fuzz::require_refusal(error, ErrorKind::invalid_argument);
    }
  }
  return 0;
}
