// CUDA's vector types, with CUDA's alignment.
#pragma once

#define EMULATOR_VECTORS(name, T)                                                 \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }            \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
#define EMULATOR_TRIPLE_AND_VECTORS(name, T) \
    struct name##3 { T x, y, z; };           \
    EMULATOR_VECTORS(name, T)

EMULATOR_VECTORS(uint, unsigned)  // uint3 is the type of threadIdx.
EMULATOR_TRIPLE_AND_VECTORS(char, signed char)
EMULATOR_TRIPLE_AND_VECTORS(uchar, unsigned char)
EMULATOR_TRIPLE_AND_VECTORS(short, short)
EMULATOR_TRIPLE_AND_VECTORS(ushort, unsigned short)
EMULATOR_TRIPLE_AND_VECTORS(int, int)
EMULATOR_TRIPLE_AND_VECTORS(longlong, long long)
EMULATOR_TRIPLE_AND_VECTORS(ulonglong, unsigned long long)
EMULATOR_TRIPLE_AND_VECTORS(float, float)
EMULATOR_TRIPLE_AND_VECTORS(double, double)
