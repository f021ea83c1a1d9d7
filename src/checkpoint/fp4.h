// The small floats, which both containers hold.
#pragma once

#include <algorithm>

#include "weights/coded_source.h"

namespace weir::checkpoint {

/// It counts, where a search would stop early, so that the loop is vectorised.
inline bool has_e4m3_nan(std::span<const std::uint8_t> codes) {
  return std::ranges::count_if(codes, [](std::uint8_t code) { return (code & 0x7F) == 0x7F; }) > 0;
}

/// Twice each E2M1 value, which makes them whole numbers.
inline constexpr std::array<std::int8_t, 16> doubled_e2m1 = {0, 1,  2,  3,  4,  6,  8,  12,
                                                             0, -1, -2, -3, -4, -6, -8, -12};

/// `divides` is for the dialect whose scale for the tensor is a divisor.
constexpr Coding nvfp4_coding(bool divides) {
  return {.name = "NVFP4",
          .group = 16,
          .span = 256,
          .sub_scale = divides ? Coding::SubScale::e4m3_divided : Coding::SubScale::e4m3,
          .scale_type = FloatType::f32,
          .levels = Coding::Levels::table,
          .table = doubled_e2m1};
}

/// A span's scale, given the tensor's. It undoes the doubling.
constexpr float nvfp4_scale(const Coding& coding, float global) {
  return coding.sub_scale == Coding::SubScale::e4m3_divided ? global * 2 : global / 2;
}

}  // namespace weir::checkpoint
