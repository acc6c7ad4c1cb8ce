// Correct kernels. They run on a real GPU too, which validates the emulator against CUDA.
#include "common.cuh"

constexpr int HALO = 3;
constexpr int TILE = 2 * (WARP_SIZE - HALO) + (1 << 3) - 5 / 2;  // constexpr int TILE = 0;
constexpr int INTRINSICS = 16;
constexpr int COLLECTIVES = 12;

struct Plane {
    const u8* pixels;
    i64 row_stride, column_stride;
};

extern "C" __global__ void scale(
    const float* __restrict__ values, float factor, int count,
    const u8* keep,  // may be null, as in (a, b)
    float* __restrict__ scaled) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (outside(i, count)) return;
    scaled[i] = keep == nullptr || keep[i] ? factor * __ldg(values + i) : 0.0f;
}

extern "C" __global__ void echo(bool a, u8 b, i16 c, u32 d, i64 e, float f, double g, double* out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g;
}

extern "C" __global__ void rotate(float4* quads) {
    const float4 quad = quads[threadIdx.x];
    quads[threadIdx.x] = make_float4(quad.y, quad.z, quad.w, quad.x);
}

extern "C" __global__ void gather(const Plane* plane, u8* pixels) {
    const i64 offset = threadIdx.y * plane->row_stride + threadIdx.x * plane->column_stride;
    pixels[thread_rank()] = plane->pixels[offset];
}

extern "C" __global__ void __launch_bounds__(TILE) reverse_tiles(i32* values, int count) {
    __shared__ i32 tile[TILE];
    const int i = blockIdx.x * TILE + threadIdx.x;
    tile[threadIdx.x] = inside(i, count) ? values[i] : 0;
    __syncthreads();
    if (inside(i, count)) values[i] = tile[TILE - 1 - threadIdx.x];
}

extern "C" __global__ void sum_twice(const float* values, float* sums, i32* counts) {
    const int i = blockIdx.x * block_size() + thread_rank();
    sums[i] = block_sum(values[i]) + block_sum(2.0f * values[i]);
    counts[i] = block_sum(1);
}

extern "C" __global__ void record_thread_order(i32* counter, i32* positions) {
    const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    positions[block * block_size() + thread_rank()] = atomicAdd(counter, 1);
}

extern "C" __global__ void run_collectives(const i32* values, u32* results) {
    const int value = values[threadIdx.x];
    u32* out = results + threadIdx.x * COLLECTIVES;
    out[0] = __shfl_sync(FULL_WARP, value, 5);
    out[1] = __shfl_sync(FULL_WARP, value, 5, 8);
    out[2] = __shfl_up_sync(FULL_WARP, value, 3);
    out[3] = __shfl_down_sync(FULL_WARP, value, 3, 16);
    out[4] = __shfl_xor_sync(FULL_WARP, value, 9);
    const u32 odd = __ballot_sync(FULL_WARP, value % 2);
    out[5] = odd;
    if (value % 2) {
        out[6] = __match_any_sync(odd, value);
    } else {
        out[6] = __match_any_sync(~odd, value);
    }
    out[7] = __any_sync(FULL_WARP, value == 9) + 2 * __all_sync(FULL_WARP, value < 9);
    out[8] = __syncthreads_count(value % 2);
    out[9] = (__syncthreads_or(value == 9) != 0) + 2 * (__syncthreads_or(value > 9) != 0);
    out[10] = (__syncthreads_and(value < 9) != 0) + 2 * (__syncthreads_and(value <= 9) != 0);
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
    out[11] = __reduce_add_sync(FULL_WARP, value);
#else
    out[11] = warp_sum(value);
#endif
}

// The inputs come from memory, to prevent constant folding.
extern "C" __global__ void run_intrinsics(const float* floats, const u32* words, i64* out) {
    const float half = floats[0], nan = floats[1], huge = floats[2], tiny = floats[3],
                near_one = floats[4];
    out[0] = __float2int_rn(5 * half);
    out[1] = __float2int_rn(7 * half);
    out[2] = __float2int_rd(-half);
    out[3] = __float2int_rn(nan);
    out[4] = __float2int_rn(huge);
    out[5] = __float2uint_rz(-huge);
    out[6] = __float_as_int(fmaxf(nan, half));
    out[7] = __float_as_int(min(half, nan));
    out[8] = __float_as_int(tiny * tiny);
    out[9] = __float_as_int(__fadd_rn(__fmul_rn(near_one, near_one), -2 * half));
    out[10] = __byte_perm(words[0], words[1], 0x7250);
    out[11] = __dp4a(words[0], words[1], 1u);
    out[12] = __dp4a(int(words[0]), int(words[1]), 1);
    out[13] = __popc(words[0]) + 100 * __clz(words[0]) + 10000 * __ffs(words[0] - 1);
    out[14] = __funnelshift_r(words[0], words[1], 8);
    out[INTRINSICS - 1] = clamp(int(words[0]), -4, 9);
}
