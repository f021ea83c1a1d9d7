#pragma once

#include <array>
#include <cstdint>

#include "weights/coded_source.h"

namespace weir::test {
namespace forms {

using Sub = Coding::SubScale;
using Offset = Coding::Offset;
using enum FloatType;
constexpr auto table = Coding::Levels::table;

constexpr std::array<std::int8_t, 16> narrow = {0, 1,  2,  3,  4,  6,  8,  16,
                                                0, -1, -2, -3, -4, -6, -8, -15};
constexpr std::array<std::int8_t, 16> wide = {-127, -90, 5,  127, -1, 0,  64, 33,
                                              1,    13,  25, 38,  53, 69, 89, 113};

// Every form of code, and every kind of scale and offset.
constexpr Coding codings[] = {
    {"4-bit", 4, 8},
    {"4-bit, minimum", 4, 0, 32, 32, Sub::none, Offset::minimum},
    {"4-bit, both subs", 4, 0, 32, 256, Sub::int8, Offset::minimum},
    {"4-bit, zero point", 4, 0, 32, 128, Sub::none, Offset::zero_point, bf16},
    {"4-bit by 16", 4, 0, 16, 16, Sub::none, Offset::zero_point, f32},
    {"4-bit by 16, symmetric", 4, 8, 16, 16},
    {"5-bit", 5, 16},
    {"5-bit, minimum", 5, 0, 32, 32, Sub::none, Offset::minimum},
    {"5-bit, both subs", 5, 0, 32, 256, Sub::int8, Offset::minimum},
    {"6-bit", 6, 32, 16, 256, Sub::int8},
    {"8-bit", 8, 128},
    {"8-bit, zero point", 8, 128, 32, 128, Sub::none, Offset::zero_point},
    {"3-bit", 3, 4, 16, 256, Sub::int8},
    {"2-bit by 16", 2, 0, 16, 256, Sub::uint4, Offset::minimum},
    {"2-bit", 2, 1, 32, 64},
    {"1-bit", 1, 0, 32, 128, Sub::none, Offset::none, f16, table, {-1, 1}},
    {"narrow table", 4, 0, 32, 32, Sub::none, Offset::none, bf16, table, narrow},
    {"e4m3 subs", 4, 0, 16, 256, Sub::e4m3, Offset::none, f32, table, narrow},
    {"divided subs", 4, 0, 16, 256, Sub::e4m3_divided, Offset::none, f32, table, narrow},
    {"narrow table, subs", 4, 0, 32, 256, Sub::int8, Offset::none, f32, table, narrow},
    {"wide table", 4, 0, 32, 32, Sub::none, Offset::none, f16, table, wide},
    {"wide table, subs", 4, 0, 32, 256, Sub::int8, Offset::none, f16, table, wide},
    {"wide 3-bit", 3, 0, 32, 256, Sub::int8, Offset::none, f32, table, wide},
    {"wide 3-bit by 16", 3, 0, 16, 256, Sub::int8, Offset::none, f32, table, wide},
    {"fp8", 8, 0, 32, 128, Sub::none, Offset::none, bf16, Coding::Levels::e4m3},
};

}  // namespace forms

using forms::codings;

}  // namespace weir::test
