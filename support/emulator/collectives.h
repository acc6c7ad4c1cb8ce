// Block barriers and warp-level collective operations.
#pragma once

#include "arithmetic.h"
#include "scheduler.h"

#define __syncthreads() ((void)emulator::wait_at_barrier(__LINE__, false))
#define __syncthreads_count(predicate) emulator::wait_at_barrier(__LINE__, predicate)
#define __syncthreads_or(predicate) int(emulator::wait_at_barrier(__LINE__, predicate) != 0)
#define __syncthreads_and(predicate) int(emulator::wait_at_barrier(__LINE__, !(predicate)) == 0)

constexpr int warpSize = 32;

namespace emulator {

// Reading a non-participating lane is undefined in CUDA. Small types are promoted, as in CUDA.
template <typename T>
auto shuffle(unsigned mask, T value, int source) {
    const Exchange operands = exchange_operands('s', mask, bit_cast<unsigned long long>(+value));
    return bit_cast<decltype(+value)>(
        operands.lanes >> source & 1 ? operands.values[source] : POISON);
}

inline unsigned match_lanes(Exchange operands, unsigned long long value) {
    unsigned lanes = 0;
    for (int lane = 0; lane < warpSize; ++lane)
        lanes |= unsigned(operands.values[lane] == value) << lane;
    return lanes & operands.lanes;
}

template <typename T, typename Combine>
T reduce(unsigned mask, T value, Combine combine) {
    const Exchange operands = exchange_operands('r', mask, value);
    for (int other = 0; other < warpSize; ++other) {
        if (other != get_lane() && operands.lanes >> other & 1)
            value = combine(value, T(operands.values[other]));
    }
    return value;
}

}  // namespace emulator

inline void __syncwarp(unsigned mask = ~0u) {
    emulator::launch.reached_barrier = true;
    if (!emulator::launch.remove_barriers) emulator::exchange_operands('w', mask, 0);
}

// CUDA does not guarantee that lanes are converged, and the emulator runs one lane at a time.
inline unsigned __activemask() {
    return 1u << emulator::get_lane();
}

template <typename T>
auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
    return emulator::shuffle(mask, value, (emulator::get_lane() & -width) | (source & (width - 1)));
}

template <typename T>
auto __shfl_up_sync(unsigned mask, T value, int delta, int width = warpSize) {
    const int lane = emulator::get_lane();
    return emulator::shuffle(mask, value, lane % width >= delta ? lane - delta : lane);
}

template <typename T>
auto __shfl_down_sync(unsigned mask, T value, int delta, int width = warpSize) {
    const int lane = emulator::get_lane();
    return emulator::shuffle(mask, value, lane % width + delta < width ? lane + delta : lane);
}

template <typename T>
auto __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
    const int lane = emulator::get_lane(), source = lane ^ lane_mask;
    return emulator::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
    return emulator::match_lanes(emulator::exchange_operands('b', mask, predicate != 0), 1);
}
inline int __any_sync(unsigned mask, int predicate) {
    return __ballot_sync(mask, predicate) != 0;
}
inline int __all_sync(unsigned mask, int predicate) {
    return __ballot_sync(mask, !predicate) == 0;
}

template <typename T>
unsigned __match_any_sync(unsigned mask, T value) {
    const auto bits = emulator::bit_cast<unsigned long long>(value);
    return emulator::match_lanes(emulator::exchange_operands('m', mask, bits), bits);
}

#define EMULATOR_REDUCTION(name, T, combined)                                    \
    inline T __reduce_##name##_sync(unsigned mask, T value) {                    \
        return emulator::reduce(mask, value, [](T a, T b) { return combined; }); \
    }
EMULATOR_REDUCTION(add, int, a + b)
EMULATOR_REDUCTION(min, int, min(a, b))
EMULATOR_REDUCTION(max, int, max(a, b))
EMULATOR_REDUCTION(add, unsigned, a + b)
EMULATOR_REDUCTION(min, unsigned, min(a, b))
EMULATOR_REDUCTION(max, unsigned, max(a, b))
EMULATOR_REDUCTION(and, unsigned, (a & b))
EMULATOR_REDUCTION(or, unsigned, a | b)
