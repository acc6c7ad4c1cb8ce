// Names and helpers for every kernel. Bare NVRTC has no standard headers, so none is included.
//
// Conventions that the loader and the tests rely on:
// - A kernel is written out as `extern "C" __global__ void name(...)`, takes pointers and plain
//   scalars, and uses static shared memory only. kernels/<topic>.cu is tested by
//   tests/ops/test_<topic>.py.
// - A constant that NumPy also uses is defined in Python. The loader replaces
//   `#include "gpuseg/backend/protocol/<topic>.py"` with that module's ints and floats.
// - Every thread of a block reaches every barrier, so a kernel with barriers does not return early.
// - A bounds check is written with `inside` or `outside`:
//   `if (outside(x, y, width, height)) return;`
//   The mutation tests take one kernel at a time, make first its barriers and then these checks do
//   nothing, and expect its tests to fail. So test at sizes that are no multiple of the block's.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

constexpr int WARP_SIZE = 32;
constexpr int MAX_WARPS = 32;  // in a block
constexpr u32 FULL_WARP = 0xffffffffu;

__device__ __forceinline__ bool inside(i64 index, i64 size) {
    return 0 <= index && index < size;
}

__device__ __forceinline__ bool inside(int x, int y, int width, int height) {
    return inside(x, width) && inside(y, height);
}

__device__ __forceinline__ bool outside(i64 index, i64 size) {
    return !inside(index, size);
}

__device__ __forceinline__ bool outside(int x, int y, int width, int height) {
    return !inside(x, y, width, height);
}

template <typename T>
__device__ __forceinline__ T clamp(T value, T low, T high) {
    return min(max(value, low), high);
}

// The thread's number in its block. Each run of WARP_SIZE numbers is a warp.
__device__ __forceinline__ int thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ int block_size() {
    return blockDim.x * blockDim.y * blockDim.z;
}

// The sum over a whole warp, in every lane. The order is fixed, so floats repeat bit for bit.
template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
    for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(FULL_WARP, value, distance);
    }
    return value;
}

// Sums each value over a block of whole warps, in every thread and in a fixed order. It holds
// barriers.
template <typename T, int COUNT>
__device__ __forceinline__ void block_sums(T (&values)[COUNT]) {
    __shared__ T warp_sums[COUNT][MAX_WARPS];
    const int lane = thread_rank() % WARP_SIZE;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        const T sum = warp_sum(values[i]);
        if (lane == 0) warp_sums[i][thread_rank() / WARP_SIZE] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        values[i] = warp_sum(lane < block_size() / WARP_SIZE ? warp_sums[i][lane] : T(0));
    }
    __syncthreads();  // The next call writes to the same shared memory.
}

template <typename T>
__device__ __forceinline__ T block_sum(T value) {
    T values[1] = {value};
    block_sums(values);
    return values[0];
}
