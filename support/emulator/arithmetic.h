// CUDA's arithmetic intrinsics. The fast approximations are exact here.
#pragma once

namespace emulator {

template <typename To, typename From>
To bit_cast(From value) {
    To result{};
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

// An optimization barrier that stops the compiler from fusing a multiply with an add.
inline float prevent_fusion(float value) {
#if defined(__x86_64__)
    asm("" : "+x"(value));
#else
    asm("" : "+w"(value));
#endif
    return value;
}

// Converts `rounded` to an integer as a GPU does, clamping to the range of T. NaN gives 0, or
// only the top bit if either type has 64 bits.
template <typename T, typename From>
T saturate(double rounded) {
    constexpr bool is_signed = T(-1) < 0;
    constexpr T highest = ~0ull >> (64 - 8 * sizeof(T) + is_signed);
    constexpr T lowest = ~highest;
    if (rounded != rounded)
        return sizeof(T) < 8 && sizeof(From) < 8 ? 0 : 1ull << (8 * sizeof(T) - 1);
    return rounded <= double(lowest) ? lowest : rounded >= double(highest) ? highest : T(rounded);
}

}  // namespace emulator

// With one NaN these give the other argument, as fminf and fmaxf do.
template <typename A, typename B>
inline auto min(A a, B b) {
    using T = decltype(a + b);
    return T(a) < T(b) || b != b ? T(a) : T(b);
}
template <typename A, typename B>
inline auto max(A a, B b) {
    using T = decltype(a + b);
    return T(a) > T(b) || b != b ? T(a) : T(b);
}

// The C library does not inline fminf and fmaxf, and reserves the names with underscores.
#define fminf(a, b) min<float, float>(a, b)
#define fmaxf(a, b) max<float, float>(a, b)
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __sincosf sincosf

inline float rsqrtf(float x) {
    return 1.0f / sqrtf(x);
}
inline double rsqrt(double x) {
    return 1.0 / sqrt(x);
}
inline float __fsqrt_rn(float x) {
    return sqrtf(x);
}
inline float __frcp_rn(float x) {
    return 1.0f / x;
}
inline float __fdividef(float a, float b) {
    return a / b;
}
inline float __fdiv_rn(float a, float b) {
    return a / b;
}
inline float __fmul_rn(float a, float b) {
    return emulator::prevent_fusion(a * b);
}
inline float __fadd_rn(float a, float b) {
    return emulator::prevent_fusion(a) + emulator::prevent_fusion(b);
}
inline float __fsub_rn(float a, float b) {
    return emulator::prevent_fusion(a) - emulator::prevent_fusion(b);
}
inline float __fmaf_rn(float a, float b, float c) {
    return fmaf(a, b, c);
}
inline float __saturatef(float x) {
    return min(max(x, 0.0f), 1.0f);
}

#define EMULATOR_CONVERSIONS(name, From, To)                     \
    inline To name##_rn(From x) {                                \
        return emulator::saturate<To, From>(__builtin_rint(x));  \
    }                                                            \
    inline To name##_rd(From x) {                                \
        return emulator::saturate<To, From>(__builtin_floor(x)); \
    }                                                            \
    inline To name##_ru(From x) {                                \
        return emulator::saturate<To, From>(__builtin_ceil(x));  \
    }                                                            \
    inline To name##_rz(From x) {                                \
        return emulator::saturate<To, From>(__builtin_trunc(x)); \
    }
EMULATOR_CONVERSIONS(__float2int, float, int)
EMULATOR_CONVERSIONS(__float2uint, float, unsigned)
EMULATOR_CONVERSIONS(__float2ll, float, long long)
EMULATOR_CONVERSIONS(__float2ull, float, unsigned long long)
EMULATOR_CONVERSIONS(__double2int, double, int)
EMULATOR_CONVERSIONS(__double2ll, double, long long)
inline float __int2float_rn(int x) {
    return x;
}

inline int __float_as_int(float x) {
    return emulator::bit_cast<int>(x);
}
inline unsigned __float_as_uint(float x) {
    return emulator::bit_cast<unsigned>(x);
}
inline float __int_as_float(int x) {
    return emulator::bit_cast<float>(x);
}
inline float __uint_as_float(unsigned x) {
    return emulator::bit_cast<float>(x);
}

inline int __popc(unsigned x) {
    return __builtin_popcount(x);
}
inline int __popcll(unsigned long long x) {
    return __builtin_popcountll(x);
}
inline int __ffs(int x) {
    return __builtin_ffs(x);
}
inline int __ffsll(long long x) {
    return __builtin_ffsll(x);
}
inline int __clz(int x) {
    return x ? __builtin_clz(x) : 32;
}
inline int __clzll(long long x) {
    return x ? __builtin_clzll(x) : 64;
}
inline unsigned __umulhi(unsigned a, unsigned b) {
    return 1ull * a * b >> 32;
}

inline unsigned __brev(unsigned x) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
    return reversed;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return (1ull * high << 32 | low) >> (shift & 31);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = 1ull * high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

inline unsigned __vabsdiffu4(unsigned a, unsigned b) {
    unsigned result = 0;
    for (int bit = 0; bit < 32; bit += 8) {
        result |= unsigned(__builtin_abs(int(a >> bit & 255) - int(b >> bit & 255))) << bit;
    }
    return result;
}

inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int bit = 0; bit < 32; bit += 8) sum += (a >> bit & 255) * (b >> bit & 255);
    return sum;
}

inline int __dp4a(int a, int b, int sum) {
    for (int bit = 0; bit < 32; bit += 8) sum += (signed char)(a >> bit) * (signed char)(b >> bit);
    return sum;
}
