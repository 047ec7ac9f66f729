#pragma once

#include <cstdint>

using __half = _Float16;

inline __half __ushort_as_half(uint16_t bits) { return __builtin_bit_cast(__half, bits); }
