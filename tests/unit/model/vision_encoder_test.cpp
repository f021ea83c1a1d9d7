#include "model/vision_encoder.h"

#include "cpu/device.h"
#include "cpu/on_every_device.h"
#include "ops/forwarding_device.h"
#include "support/testing.h"

namespace weir::model {
namespace {

Image noise(int width, int height) {
  test::Random random(width);
  std::vector<std::uint8_t> rgb(3 * width * height);
  for (std::uint8_t& sample : rgb) sample = random.between(0, 255);
  return {width, height, std::move(rgb)};
}

std::shared_ptr<const checkpoint::Vision> tiny_vision() {
  return checkpoint::make_random("tiny-vision")->vision();
}

std::vector<float> encode(VisionEncoder& encoder, const Image& image, int band = 1 << 20) {
  std::vector<float> rows(count_tokens(image) * 128);
  encoder.begin(image, test::rows_of(rows, count_tokens(image)));
  while (!encoder.advance(band)) {
  }
  return rows;
}

TEST(VisionEncoder, GivesTheSameBitsOnEverySetAndAfterAnyOtherImage) {
  for (const Precision text : {Precision(Quant::none), {Quant::q8}, {Quant::q4, Kv::q8}}) {
    test::on_every_device([&](ops::Device& device) {
      VisionEncoder encoder(tiny_vision(), device, text);
      const std::vector<float> small = encode(encoder, noise(32, 96));
      std::vector<float> large = encode(encoder, noise(192, 96));
      EXPECT_TRUE(test::same_bits(encode(encoder, noise(32, 96)), small));
      EXPECT_TRUE(std::ranges::all_of(large, [](float x) { return std::isnormal(x); }));
      return large;
    });
  }
}

TEST(VisionEncoder, GivesTheSameBitsInBandsOfAnySize) {
  const auto cpu = cpu::make_device(cpu::kernels_for(Isa::automatic), 2);
  for (const Precision text : {Precision(Quant::none), {Quant::q8}, {Quant::q4, Kv::q8}}) {
    VisionEncoder encoder(tiny_vision(), *cpu, text);
    const Image image = noise(416, 352);  // 572 patches.
    const std::vector<float> whole = encode(encoder, image);
    encode(encoder, noise(352, 416));
    for (const int band : {64, 192, 512})
      EXPECT_TRUE(test::same_bits(encode(encoder, image, band), whole)) << band;
  }
}

TEST(VisionEncoder, StaysCloseAt8BitsAndGoesNoLower) {
  const auto cpu = cpu::make_device(cpu::kernels_for(Isa::automatic), 1);
  const auto rows_at = [&](Precision text) {
    VisionEncoder encoder(tiny_vision(), *cpu, text);
    return encode(encoder, noise(96, 96));
  };
  const std::vector<float> exact = rows_at(Quant::none);
  const std::vector<double> oracle(exact.begin(), exact.end());
  EXPECT_LT(test::relative_error(rows_at(Quant::q8), oracle), 0.03);
  EXPECT_LT(test::relative_error(rows_at({Quant::q4, Kv::q8}), oracle), 0.03);
  EXPECT_FALSE(test::same_bits(rows_at({Quant::q4, Kv::q8}), rows_at(Quant::q8)));
  EXPECT_TRUE(test::same_bits(rows_at(Quant::q4), rows_at(Quant::q8)));
}

/// Counts what is taken from it.
class Meter final : public ops::ForwardingDevice {
 public:
  using ForwardingDevice::ForwardingDevice;

  std::uint64_t available_memory() const override { return free; }
  std::shared_ptr<std::byte> allocate_bytes(std::size_t bytes) override {
    taken += bytes;
    return inner_.allocate_bytes(bytes);
  }
  std::unique_ptr<ops::Matrix> pack(const MatrixSource& source, ops::WeightFormat format) override {
    taken += place(source, format).bytes;
    return inner_.pack(source, format);
  }

  std::uint64_t free = 0;
  std::uint64_t taken = 0;
};

TEST(VisionEncoder, TakesNothingBeforeAnImageAndThenNoMoreThanItsPlan) {
  const auto cpu = cpu::make_device(cpu::kernels_for(Isa::automatic), 1);
  Meter meter(*cpu);
  VisionEncoder encoder(tiny_vision(), meter, Quant::q4);
  const std::uint64_t planned =
      VisionFootprint(*tiny_vision(), meter, Quant::q4).bytes + encoder.activation_bytes(512 * 256);

  meter.free = planned - 1;
  EXPECT_TRUE(test::fails_with(ErrorKind::resources, "--image-pixels",
                               [&] { encode(encoder, noise(512, 256)); }));
  EXPECT_EQ(meter.taken, 0U);

  meter.free = planned;
  encode(encoder, noise(512, 256));
  encode(encoder, noise(256, 512));
  EXPECT_LE(meter.taken, planned);
  EXPECT_GT(meter.taken, planned / 3);
}

}  // namespace
}  // namespace weir::model
