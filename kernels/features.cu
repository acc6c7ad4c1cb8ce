// Opponent color, patch features, and the features' histograms and likelihood ratios.
#include "common.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/features.py"

constexpr int COUNT_PIXELS = 4096;

__device__ __forceinline__ float4 to_opponent(const u8* rgb) {
    const float r = rgb[0], g = rgb[1], b = rgb[2];
    return make_float4(0.25f * (r + 2 * g + b), r - b, g - 0.5f * (r + b), 0);
}

__device__ __forceinline__ int bin_chroma(float chroma) {
    return int(floorf(9 * chroma / (fabsf(chroma) + 32))) + 8;
}

// A thread converts one pixel, and compares it with its right and lower neighbors.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) convert_colors(
    const u8* __restrict__ image, float4* __restrict__ color, u16* __restrict__ bins,
    float* __restrict__ edges, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const u8* rgb = image + 3 * pixel.index;
    const float4 own = to_opponent(rgb);
    const float right =
        compute_color_distance(own, to_opponent(pixel.x + 1 < width ? rgb + 3 : rgb));
    const float below =
        compute_color_distance(own, to_opponent(pixel.y + 1 < height ? rgb + 3 * width : rgb));
    color[pixel.index] = own;
    bins[pixel.index] = (int(own.x) / 16 * 16 + bin_chroma(own.y)) * 16 + bin_chroma(own.z);
    edges[pixel.index] = EDGE_ENERGY / (EDGE_ENERGY + right * right + below * below);
}

// A thread stretches one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) stretch_colors(
    const float4* __restrict__ color, u8* __restrict__ stretched, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float4 own = color[pixel.index];
    const float levels[3] = {own.x, 128 + 1.25f * own.y, 128 + 1.75f * own.z};
#pragma unroll
    for (int c = 0; c < 3; ++c) stretched[3 * pixel.index + c] = u8(clamp(levels[c], 0.0f, 255.0f));
}

// A block smooths a tile's colors and structure tensor in shared memory; a thread is a pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) extract_features(
    const float4* __restrict__ color, u8* __restrict__ features, int width, int height) {
    __shared__ Window<PATCH_RADIUS, 6> window;
    const auto image = get_plane(color, blockIdx.z, width, height);
    float means[6];
    window.smooth(width, height, means, [&](int x, int y, float* values) {
        const float4 own = image(x, y);
        const float dx = image(x + 1, y).x - image(x - 1, y).x;
        const float dy = image(x, y + 1).x - image(x, y - 1).x;
        values[0] = own.x, values[1] = own.y, values[2] = own.z;
        values[3] = dx * dx, values[4] = dy * dy, values[5] = dx * dy;
    });
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float energy = means[3] + means[4], gain = 127 / (energy + NOISE_ENERGY);
    const float values[FEATURE_COUNT] = {
        means[0],
        128 + means[1],
        128 + means[2],
        24 * sqrtf(sqrtf(energy)),
        128 + gain * (means[3] - means[4]),
        128 + 2 * gain * means[5],
    };
    const i64 area = i64(width) * height;
    u8* first = features + pixel.index + blockIdx.z * (FEATURE_COUNT - 1) * area;
#pragma unroll
    for (int d = 0; d < FEATURE_COUNT; ++d)
        first[d * area] = clamp(__float2int_rn(values[d]), 0, FEATURE_LEVELS - 1);
}

// A block counts COUNT_PIXELS of feature blockIdx.y in shared memory; then a thread adds a level.
extern "C" __global__ void __launch_bounds__(FEATURE_LEVELS) count_features(
    const u8* __restrict__ features, const float* __restrict__ foreground, i32* __restrict__ counts,
    i64 pixel_count) {
    __shared__ int private_counts[2][FEATURE_LEVELS];
    const i64 plane = i64(blockIdx.z) * gridDim.y + blockIdx.y;
    private_counts[FOREGROUND][threadIdx.x] = private_counts[BACKGROUND][threadIdx.x] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < COUNT_PIXELS; i += FEATURE_LEVELS) {
        const i64 at = i64(blockIdx.x) * COUNT_PIXELS + i;
        if (outside(at, pixel_count)) continue;
        const int layer =
            foreground[blockIdx.z * pixel_count + at] > 0.5f ? FOREGROUND : BACKGROUND;
        atomicAdd(&private_counts[layer][features[plane * pixel_count + at]], 1);
    }
    __syncthreads();
    for (int layer = 0; layer < 2; ++layer) {
        const int count = private_counts[layer][threadIdx.x];
        if (count) atomicAdd(counts + (2 * plane + layer) * FEATURE_LEVELS + threadIdx.x, count);
    }
}

// A thread looks up all the features of one pixel. The tables are small and stay in the cache.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) add_feature_evidence(
    const u8* __restrict__ features, const float* __restrict__ tables, float* __restrict__ evidence,
    int depth, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    float total = evidence[pixel.index];
    for (int d = 0; d < depth; ++d) {
        const i64 plane = i64(blockIdx.z) * depth + d;
        total +=
            tables[plane * FEATURE_LEVELS + features[(plane * height + pixel.y) * width + pixel.x]];
    }
    evidence[pixel.index] = total;
}
