// Kernels whose behavior is invalid or undefined on a GPU. The emulator must detect each.
#include "common.cuh"

extern "C" __global__ void write_at(i32* values, int index) {
    values[index] = 0;
}

extern "C" __global__ void read_at(i32* values, int index) {
    values[0] = values[index];
}

extern "C" __global__ void read_address(i32* values, u64 address) {
    values[0] = *reinterpret_cast<const i32*>(address);
}

extern "C" __global__ void load_wide_at(i32* values, int index) {
    values[0] = reinterpret_cast<const int4*>(values + index)->y;
}

extern "C" __global__ void overrun_row(i32* values, int index) {
    __shared__ i32 tile[2][4];
    tile[0][index] = 1;
    values[0] = tile[1][0];
}

extern "C" __global__ void exit_before_barrier(i32* values, int thread) {
    if (threadIdx.x == thread) return;
    __syncthreads();
}

extern "C" __global__ void wait_at_two_barriers(i32* values, int thread) {
    if (threadIdx.x == thread) {
        __syncthreads();
    } else {
        __syncthreads();
    }
}

extern "C" __global__ void skip_shuffle(i32* values, int thread) {
    if (threadIdx.x != thread) values[0] = __shfl_sync(FULL_WARP, 1, 0);
    __syncthreads();
}

extern "C" __global__ void shuffle_outside_mask(i32* values, int mask) {
    values[0] = __shfl_sync(mask, 1, 0);
}

extern "C" __global__ void shuffle_from_exited_lane(float* values) {
    if (threadIdx.x == 0) return;
    values[0] = __shfl_sync(FULL_WARP, 1.0f, 0);
}

extern "C" __global__ void read_shared_before_writing(float* values) {
    __shared__ float first, second[3];
    values[2 * blockIdx.x] = first;
    values[2 * blockIdx.x + 1] = second[2];
    first = second[2] = 1.0f;
}
