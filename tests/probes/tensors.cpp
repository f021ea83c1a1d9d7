// tensors MODEL OUT: writes every tensor of a checkpoint to OUT as f32, one after another, and
// prints a line for each: its name, rows, columns and type. The first line has RoPE's frequencies.
#include "checkpoint/tensors.h"

#include <algorithm>
#include <fstream>
#include <iostream>

#include "base/format.h"
#include "checkpoint/checkpoint.h"
#include "weights/coded_source.h"

int main(int argc, char** argv) try {
  using namespace weir;
  if (argc != 3) return 2;
  ModelFiles files;
  const auto model = checkpoint::open(argv[1], files);
  for (const float frequency : model->config().attention.rope_frequencies) {
    std::cout << concat(frequency, ' ');
  }
  std::cout << '\n';

  std::ofstream out(argv[2], std::ios::binary);
  for_each_tensor(model->config(), [&](const checkpoint::TensorSpec& spec) {
    const auto source = model->matrix(spec.name);
    constexpr int step = 37;  // Out of step with every format's blocks of rows.
    for (int row = 0; row < source->rows(); row += step) {
      std::vector<float> values(std::min(step, source->rows() - row) * source->columns());
      source->read(row, values);
      out.write(reinterpret_cast<const char*>(values.data()), std::ssize(values) * 4);
    }
    std::cout << spec.name << ' ' << spec.rows << ' ' << spec.columns << ' '
              << (source->coded() ? source->coded()->coding().name : "float") << '\n';
  });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
