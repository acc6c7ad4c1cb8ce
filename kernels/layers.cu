// Warping the previous mask, the mean shape and the background model to a new canvas, and updating
// them.
#include "common.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/layers.py"

// A block smooths a tile's color mismatch in shared memory; a thread is a pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) warp_foreground(
    const float4* __restrict__ color, const float4* __restrict__ previous,
    const float2* __restrict__ flow, float* __restrict__ foreground,
    float* __restrict__ flow_confidence, int width, int height) {
    __shared__ Window<1> window;
    const int slot = blockIdx.z;
    const auto current = get_plane(color, slot, width, height),
               last = get_plane(previous, slot, width, height);
    const auto field = get_plane(flow, slot, width / 2, height / 2);
    const auto warp = [&](int x, int y) {
        return last.sample(point(x, y) + 2 * field.sample(to_half_scale(x, y)));
    };
    const float mismatch = window.smooth(width, height, [&](int x, int y) {
        return compute_color_distance(current(x, y), warp(x, y)) / HALF_CONFIDENCE_DISTANCE;
    });
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    foreground[pixel.index] = warp(pixel.x, pixel.y).w;
    flow_confidence[pixel.index] = 1 / (1 + mismatch * mismatch);
}

// A thread warps one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) warp_shape(
    const Motion* __restrict__ motions, const float* __restrict__ mean_shape,
    float* __restrict__ warped_shape, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float2 origin = motions[2 * blockIdx.z + FOREGROUND](point(pixel.x, pixel.y));
    warped_shape[pixel.index] = get_plane(mean_shape, blockIdx.z, width, height).sample(origin);
}

// A block smooths a tile's distance from the model in shared memory; a thread is a pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) warp_background(
    const float4* __restrict__ color, const Motion* __restrict__ motions,
    const float4* __restrict__ background_model, float4* __restrict__ warped_background,
    u16* __restrict__ change_bins, float* __restrict__ background_weight, int width, int height) {
    __shared__ Window<1> window;
    const int slot = blockIdx.z;
    const auto current = get_plane(color, slot, width, height),
               model = get_plane(background_model, slot, width, height);
    const Motion motion = motions[2 * slot + BACKGROUND];
    const auto warp = [&](int x, int y) { return model.sample_zero_padded(motion(point(x, y))); };
    const float change = window.smooth(width, height, [&](int x, int y) {
        const float4 expected = warp(x, y);
        return compute_color_distance(expected.w * current(x, y), expected) / (expected.w + 0.01f);
    });
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float4 expected = warp(pixel.x, pixel.y);
    warped_background[pixel.index] = expected;
    background_weight[pixel.index] = expected.w;
    change_bins[pixel.index] = u16(fminf(1.5f * sqrtf(change), 15));
}

// A thread updates one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) update_foreground(
    const float4* __restrict__ color, const float* __restrict__ phi,
    const float* __restrict__ warped_shape, const i32* __restrict__ is_following,
    const float* __restrict__ shape_rates, float4* __restrict__ previous,
    float* __restrict__ mean_shape, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height) || !is_following[blockIdx.z]) return;
    const float soft_mask = __saturatef(phi[pixel.index] + 0.5f);
    const float warped = warped_shape[pixel.index];
    const float4 own = color[pixel.index];
    previous[pixel.index] = make_float4(own.x, own.y, own.z, soft_mask);
    mean_shape[pixel.index] = warped + shape_rates[blockIdx.z] * (soft_mask - warped);
}

// A thread updates one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) update_background(
    const float4* __restrict__ color, const float* __restrict__ phi,
    const float4* __restrict__ warped_background, const i32* __restrict__ is_following, float rate,
    float4* __restrict__ background_model, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height) || !is_following[blockIdx.z]) return;
    const auto level_set = get_plane(phi, blockIdx.z, width, height);
    float coverage = 0;
#pragma unroll
    for (int k = 0; k < 9; ++k) {
        const float level = level_set(pixel.x + k % 3 - 1, pixel.y + k / 3 - 1);
        coverage = fmaxf(coverage, __saturatef(level + 0.5f));
    }
    const float visibility = 1 - coverage, pixel_rate = rate * visibility;
    const float decay = (1 - pixel_rate) * (BACKGROUND_DECAY + (1 - BACKGROUND_DECAY) * visibility);
    const float4 own = color[pixel.index];
    background_model[pixel.index] =
        pixel_rate * make_float4(own.x, own.y, own.z, 1) + decay * warped_background[pixel.index];
}
