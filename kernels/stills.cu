// Stacks of feature planes, and geodesic distances, for still images.
#include "common.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/features.py"

constexpr int SWEEP_THREADS = 128;

// A thread averages the samples of one pixel of plane blockIdx.z.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) resample_planes(
    const float* __restrict__ planes, int source_width, int source_height, int samples_x,
    int samples_y, float* __restrict__ resampled, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const auto source = get_plane(planes, blockIdx.z, source_width, source_height);
    const float step_x = float(source_width) / (samples_x * width);
    const float step_y = float(source_height) / (samples_y * height);
    float total = 0;
    for (int y = pixel.y * samples_y; y < (pixel.y + 1) * samples_y; ++y) {
        for (int x = pixel.x * samples_x; x < (pixel.x + 1) * samples_x; ++x) {
            total +=
                source.sample(make_float2((x + 0.5f) * step_x - 0.5f, (y + 0.5f) * step_y - 0.5f));
        }
    }
    resampled[pixel.index] = total / (samples_x * samples_y);
}

// A thread multiplies one pixel's values by row blockIdx.z of the matrix.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) mix_planes(
    const float* __restrict__ planes, const float* __restrict__ matrix, int depth,
    float* __restrict__ mixed, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    float total = 0;
    for (int d = 0; d < depth; ++d) {
        total +=
            matrix[blockIdx.z * depth + d] * planes[(i64(d) * height + pixel.y) * width + pixel.x];
    }
    mixed[pixel.index] = total;
}

// A thread turns one value of plane blockIdx.z into a level.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) quantize_planes(
    const float* __restrict__ planes, const float* __restrict__ ranges, u8* __restrict__ levels,
    int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float low = ranges[2 * blockIdx.z], high = ranges[2 * blockIdx.z + 1];
    const float above = clamp(planes[pixel.index], low, high) - low;
    levels[pixel.index] = __float2int_rn(above * ((FEATURE_LEVELS - 1) / (high - low)));
}

// Propagates distances along `count` pixels that lie `stride` apart.
__device__ __forceinline__ void sweep(
    const float4* color, float* distance, int stride, int count, float floor, float step_cost) {
    float4 last = *color;
    float path_cost = *distance;
    for (int i = 1; i < count; ++i) {
        const float4 own = color[i * stride];
        const float cost = fmaxf(compute_color_distance(own, last) - floor, 0) + step_cost;
        distance[i * stride] = path_cost = fminf(distance[i * stride], path_cost + cost);
        last = own;
    }
}

// A block is a slot. A thread sweeps whole rows, in both directions, and then whole columns.
extern "C" __global__ void __launch_bounds__(SWEEP_THREADS) sweep_distances(
    const float4* __restrict__ color, float floor, float step_cost, int rounds, float* distance,
    int width, int height) {
    const i64 slot = i64(blockIdx.x) * width * height;
    for (int pass = 0; pass < 2 * rounds; ++pass) {
        const bool by_row = pass % 2 == 0;
        const int count = by_row ? width : height, stride = by_row ? 1 : width;
        for (int line = threadIdx.x; line < (by_row ? height : width); line += SWEEP_THREADS) {
            const i64 first = slot + line * (by_row ? width : 1),
                      end = first + (count - 1) * stride;
            sweep(color + first, distance + first, stride, count, floor, step_cost);
            sweep(color + end, distance + end, -stride, count, floor, step_cost);
        }
        __syncthreads();
    }
}
