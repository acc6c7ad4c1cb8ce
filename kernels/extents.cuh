// The area and bounds of a mask, gathered with integer atomics so that order does not matter.
#pragma once
#include "common.cuh"

constexpr int NO_BOUND = 0x7fffffff;

struct Extent {
    int area, left, top, right, bottom;

    static __device__ Extent none() {
        return {0, NO_BOUND, NO_BOUND, 0, 0};
    }

    __device__ void include(int x, int y) {
        *this = {area + 1, min(left, x), min(top, y), max(right, x + 1), max(bottom, y + 1)};
    }

    // Merges a whole warp's extents, and has one lane add them to `total`.
    __device__ void add_warp_to(Extent* total) const {
        Extent merged = *this;
        merged.area = warp_sum(area);
        if (merged.area == 0) return;
#pragma unroll
        for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
            merged.left = min(merged.left, __shfl_xor_sync(FULL_WARP, merged.left, distance));
            merged.top = min(merged.top, __shfl_xor_sync(FULL_WARP, merged.top, distance));
            merged.right = max(merged.right, __shfl_xor_sync(FULL_WARP, merged.right, distance));
            merged.bottom = max(merged.bottom, __shfl_xor_sync(FULL_WARP, merged.bottom, distance));
        }
        if (thread_rank() % WARP_SIZE != 0) return;
        atomicAdd(&total->area, merged.area);
        atomicMin(&total->left, merged.left);
        atomicMin(&total->top, merged.top);
        atomicMax(&total->right, merged.right);
        atomicMax(&total->bottom, merged.bottom);
    }
};
