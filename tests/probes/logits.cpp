// logits MODEL QUANT CHUNK [YARN [ADAPTER SCALE]...]: reads lines of token ids, and runs them all
// at once. For each line in turn it writes the logits that predict each token but the first, as
// f32.

#include <future>
#include <iostream>
#include <iterator>
#include <sstream>

#include "weir/weir.h"

int main(int argc, char** argv) try {
  if (argc < 4) return 2;
  weir::EngineOptions options{.chunk = std::stoi(argv[3])};
  for (const weir::Quant quant : {weir::Quant::q8, weir::Quant::q4, weir::Quant::none}) {
    if (weir::to_string(quant) == argv[2]) options.quant = quant;
  }
  weir::OpenOptions opening{.yarn = argc > 4 ? std::stof(argv[4]) : 1};
  for (int i = 5; i + 1 < argc; i += 2) opening.lora.push_back({argv[i], std::stof(argv[i + 1])});
  weir::Engine engine(weir::Model::open(argv[1], {}, opening), options);

  std::vector<std::future<std::string>> results;
  for (std::string line; std::getline(std::cin, line);) {
    results.push_back(std::async(std::launch::async, [&engine, line] {
      std::istringstream words(line);
      const std::vector<weir::Token> tokens(std::istream_iterator<weir::Token>(words), {});
      std::string bytes;
      engine.logits(tokens, 1, [&](std::span<const float> logits) {
        bytes.append(reinterpret_cast<const char*>(logits.data()), logits.size_bytes());
      });
      return bytes;
    }));
  }
  for (auto& result : results) std::cout << result.get();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
