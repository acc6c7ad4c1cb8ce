// The subset of CUDA C++ that the kernels use, for a host compiler.
#pragma once

#include <math.h>

#include "scheduler.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// The host compiler would assume that restricted memory does not change across a barrier.
#define __restrict__

#include "arithmetic.h"
#include "collectives.h"
#include "vectors.h"

template <typename T>
T __ldg(const T* address) {
    return *address;
}

// One thread runs at a time, so a plain update is atomic. There are none for floats, whose sum
// would depend on the order of threads.
#define EMULATOR_ATOMIC(name, T, result) \
    inline T name(T* address, T value) { \
        const T old = *address;          \
        *address = result;               \
        return old;                      \
    }
#define EMULATOR_ATOMICS(T)                               \
    EMULATOR_ATOMIC(atomicAdd, T, old + value)            \
    EMULATOR_ATOMIC(atomicMin, T, min(old, value))        \
    EMULATOR_ATOMIC(atomicMax, T, max(old, value))        \
    EMULATOR_ATOMIC(atomicAnd, T, (old & value))          \
    EMULATOR_ATOMIC(atomicOr, T, old | value)             \
    EMULATOR_ATOMIC(atomicXor, T, old ^ value)            \
    EMULATOR_ATOMIC(atomicExch, T, value)                 \
    inline T atomicCAS(T* address, T expected, T value) { \
        const T old = *address;                           \
        if (old == expected) *address = value;            \
        return old;                                       \
    }
EMULATOR_ATOMICS(int)
EMULATOR_ATOMICS(unsigned)
EMULATOR_ATOMICS(unsigned long long)
EMULATOR_ATOMIC(atomicSub, int, old - value)
EMULATOR_ATOMIC(atomicSub, unsigned, old - value)
EMULATOR_ATOMIC(atomicMin, long long, min(old, value))
EMULATOR_ATOMIC(atomicMax, long long, max(old, value))

inline void __threadfence() {}
inline void __threadfence_block() {}
