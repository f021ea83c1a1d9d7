// image file|url CHARACTERS BYTES PIXELS: decodes standard input, within those limits.
// image fit LEAST MOST: decodes it, and scales it to between those areas.
// Writes a PPM file, or the error's message and the status 1.

#include <iostream>
#include <sstream>

#include "image/resize.h"
#include "weir/error.h"
#include "weir/image_file.h"

namespace {

weir::Image read(const std::string& mode, const std::string& input, char** numbers) {
  if (mode == "fit") {
    const weir::Image whole = weir::decode_image(input);
    return weir::image::resize(
        whole, weir::image::fit({whole.width(), whole.height()}, 32, std::stoi(numbers[0]),
                                std::stoi(numbers[1])));
  }
  const weir::ImageLimits limits{std::stoul(numbers[0]), std::stoul(numbers[1]),
                                 std::stoul(numbers[2])};
  return mode == "url" ? weir::decode_image_url(input, limits) : weir::decode_image(input, limits);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) return 2;
  std::ios::sync_with_stdio(false);
  std::ostringstream input;
  input << std::cin.rdbuf();
  const weir::Image image = read(argv[1], input.str(), argv + 2);
  std::cout << "P6 " << image.width() << ' ' << image.height() << " 255\n";
  std::cout.write(reinterpret_cast<const char*>(image.rgb().data()), std::ssize(image.rgb()));
} catch (const weir::Error& error) {
  std::cout << error.what();
  return error.kind() == weir::ErrorKind::invalid_argument ? 1 : 2;
}
