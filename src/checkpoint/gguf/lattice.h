// The IQ1, IQ2 and IQ3 types, in which an index picks four or eight weights from a codebook.
#pragma once

#include <array>
#include <cstdint>

#include "checkpoint/gguf/types.h"

namespace weir::checkpoint::gguf {

// The levels of the codes that the functions below give. The upper half of a table is the lower
// half with a sign bit set. IQ1's are eight times -1, 0 and 1, plus or minus an eighth.
inline constexpr std::array<std::int8_t, 16> iq1_levels = {-7, 1, 9, 0, -9, -1, 7, 0};
inline constexpr std::array<std::int8_t, 16> iq2_levels = {8, 25, 43, 0, -8, -25, -43, 0};
inline constexpr std::array<std::int8_t, 16> iq3_xxs_levels = {
    4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62};
inline constexpr std::array<std::int8_t, 16> iq3_s_levels = {1,  3,  5,  7,  9,  11,  13,  15,
                                                             -1, -3, -5, -7, -9, -11, -13, -15};

void unpack_iq1_s(const std::uint8_t* in, Block out);
void unpack_iq1_m(const std::uint8_t* in, Block out);
void unpack_iq2_xxs(const std::uint8_t* in, Block out);
void unpack_iq2_xs(const std::uint8_t* in, Block out);
void unpack_iq2_s(const std::uint8_t* in, Block out);
void unpack_iq3_xxs(const std::uint8_t* in, Block out);
void unpack_iq3_s(const std::uint8_t* in, Block out);

}  // namespace weir::checkpoint::gguf
