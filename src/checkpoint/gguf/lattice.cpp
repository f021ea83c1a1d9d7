#include "checkpoint/gguf/lattice.h"

#include "checkpoint/gguf/codebooks.h"

namespace weir::checkpoint::gguf {
namespace {

using Byte = std::uint8_t;

// Each bit as a byte of its own.
constexpr auto spread_bits = [] {
  std::array<std::uint64_t, 256> all{};
  for (std::size_t bits = 0; bits < all.size(); ++bits) {
    for (int i = 0; i < 8; ++i) all[bits] |= (bits >> i & 1) << 8 * i;
  }
  return all;
}();

// A point's digits, with `sign_bit` set in each whose bit of `signs` is.
template <std::size_t width>
void place(const std::array<Byte, width>& point, unsigned signs, int sign_bit, Byte* codes) {
  std::uint64_t digits = 0;
  std::memcpy(&digits, point.data(), width);
  digits |= spread_bits[signs & 255] * sign_bit;
  std::memcpy(codes, &digits, width);
}

// Seven signs are stored, and the eighth makes their parity even.
unsigned with_parity(unsigned stored) {
  return (stored & 127) | __builtin_parity(stored & 127) << 7;
}

// A sub-scale s stands for 2s + 1.
Byte odd(unsigned stored) { return 2 * stored + 1; }

void odd_nibbles(const Byte* in, Byte* out, int count) {
  for (int i = 0; i < count; ++i) out[i] = odd(in[i / 2] >> i % 2 * 4 & 15);
}

}  // namespace

void unpack_iq1_s(const Byte* __restrict in, const Block out) {
  *out.scale = half(in) / 8;
#pragma GCC unroll 8
  for (int i = 0; i < 32; ++i) {
    const unsigned word = load<std::uint16_t>(in + 34 + i / 4 * 2);
    out.sub_scales[i / 4] = odd(word >> 12 & 7);
    const unsigned index = in[2 + i] | (word >> i % 4 * 3 & 7) << 8;
    place(iq1_points[index], word >> 15 ? 255 : 0, 4, out.codes + 8 * i);
  }
}

void unpack_iq1_m(const Byte* __restrict in, const Block out) {
  F16 scale{};  // Its nibbles lie above the sub-scales.
  for (int w = 0; w < 4; ++w) {
    const unsigned word = load<std::uint16_t>(in + 48 + 2 * w);
    scale.bits |= word >> 12 << 4 * w;
    for (int i = 0; i < 4; ++i) out.sub_scales[4 * w + i] = odd(word >> 3 * i & 7);
  }
  *out.scale = to_float(scale) / 8;
#pragma GCC unroll 8
  for (int i = 0; i < 32; ++i) {
    const unsigned high = in[32 + i / 2] >> i % 2 * 4;
    place(iq1_points[in[i] | (high & 7) << 8], high & 8 ? 255 : 0, 4, out.codes + 8 * i);
  }
}

void unpack_iq2_xxs(const Byte* __restrict in, const Block out) {
  *out.scale = half(in) / 8;
#pragma GCC unroll 8
  for (int i = 0; i < 32; ++i) {
    const Byte* group = in + 2 + i / 4 * 8;
    const auto word = load<std::uint32_t>(group + 4);
    out.sub_scales[i / 4] = odd(word >> 28);
    place(iq2_xxs_points[group[i % 4]], with_parity(word >> i % 4 * 7), 4, out.codes + 8 * i);
  }
}

void unpack_iq2_xs(const Byte* __restrict in, const Block out) {
  *out.scale = half(in) / 8;
  odd_nibbles(in + 66, out.sub_scales, 16);
#pragma GCC unroll 8
  for (int i = 0; i < 32; ++i) {
    const unsigned word = load<std::uint16_t>(in + 2 + 2 * i);
    place(iq2_xs_points[word & 511], with_parity(word >> 9), 4, out.codes + 8 * i);
  }
}

void unpack_iq2_s(const Byte* __restrict in, const Block out) {
  *out.scale = half(in) / 8;
  odd_nibbles(in + 74, out.sub_scales, 16);
#pragma GCC unroll 8
  for (int i = 0; i < 32; ++i) {
    const unsigned index = in[2 + i] | (in[66 + i / 4] >> i % 4 * 2 & 3) << 8;
    place(iq2_s_points[index], in[34 + i], 4, out.codes + 8 * i);
  }
}

void unpack_iq3_xxs(const Byte* __restrict in, const Block out) {
  *out.scale = half(in) / 4;
#pragma GCC unroll 8
  for (int i = 0; i < 64; ++i) {
    const auto word = load<std::uint32_t>(in + 66 + i / 8 * 4);
    out.sub_scales[i / 8] = odd(word >> 28);
    const unsigned signs = with_parity(word >> i % 8 / 2 * 7) >> i % 2 * 4;
    place(iq3_xxs_points[in[2 + i]], signs, 8, out.codes + 4 * i);
  }
}

void unpack_iq3_s(const Byte* __restrict in, const Block out) {
  *out.scale = half(in);
  odd_nibbles(in + 106, out.sub_scales, 8);
#pragma GCC unroll 8
  for (int i = 0; i < 64; ++i) {
    const unsigned index = in[2 + i] | (in[66 + i / 8] >> i % 8 & 1) << 8;
    place(iq3_s_points[index], in[74 + i / 2] >> i % 2 * 4, 8, out.codes + 4 * i);
  }
}

}  // namespace weir::checkpoint::gguf
