// Lighting compensation. An exposure is the log of a gain, and an offset in levels to add after it.
#include "common.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/lighting.py"

constexpr int CELL_COUNT = LIGHT_CELLS * LIGHT_CELLS;

__device__ __forceinline__ bool is_inlier(float ratio, float step) {
    return fabsf(ratio - step) < 0.05f + fabsf(step) / 5;
}

// Whether `candidate` is the median (the upper one, if COUNT is even) of `value(i)` for i < COUNT.
template <int COUNT, typename Value>
__device__ __forceinline__ bool is_median(float candidate, Value value) {
    int below = 0, not_above = 0;
#pragma unroll 32
    for (int i = 0; i < COUNT; ++i)
        below += value(i) < candidate, not_above += value(i) <= candidate;
    return below <= COUNT / 2 && COUNT / 2 < not_above;
}

// Whether the cells differ by more than a gain. `tone` is the exposure that restores their mean and
// contrast. It contains barriers.
__device__ __forceinline__ bool fit_tone_change(float current, float last, float2& tone) {
    float sums[2] = {current, last};
    block_sums(sums);
    const float current_mean = sums[0] / CELL_COUNT, last_mean = sums[1] / CELL_COUNT;
    const float x = current - current_mean, y = last - last_mean;
    float moments[3] = {x * x + 1, x * y, y * y + 1};
    block_sums(moments);
    const float slope = sqrtf(moments[2] / moments[0]);
    tone = make_float2(logf(slope), last_mean - slope * current_mean);
    return fabsf(current_mean - last_mean) >= MIN_TONE_STEP && fabsf(tone.y) > MIN_TONE_STEP &&
           moments[1] > MIN_CORRELATION * sqrtf(moments[0] * moments[2]);
}

// A block is a slot and a thread is a cell. Medians are found by counting ranks in shared memory.
extern "C" __global__ void __launch_bounds__(CELL_COUNT) estimate_lighting(
    const u8* __restrict__ image, const float4* __restrict__ previous,
    const Motion* __restrict__ motions, const i32* __restrict__ is_searching, float2* exposure,
    float* shade, int side) {
    __shared__ float2 previous_means[CELL_COUNT];  // brightness and mask
    __shared__ float ratios[CELL_COUNT];
    __shared__ int median_cell;
    const int slot = blockIdx.x, x = threadIdx.x, y = threadIdx.y, cell = thread_rank();
    const int scale = side / LIGHT_CELLS;
    float2 last = {};
    int current = 0;
    for (int i = 0; i < scale * scale; ++i) {
        const i64 at = (i64(slot) * side + y * scale + i / scale) * side + x * scale + i % scale;
        last = last + make_float2(previous[at].x, previous[at].w);
        current += image[3 * at] + 2 * image[3 * at + 1] + image[3 * at + 2];
    }
    previous_means[cell] = 1.0f / (scale * scale) * last;
    if (cell == 0) median_cell = 0;
    const float2 foreground_origin = motions[2 * slot + FOREGROUND].to_level(scale)(point(x, y));
    const float2 background_origin = motions[2 * slot + BACKGROUND].to_level(scale)(point(x, y));
    const float log_gain = exposure[slot].x, level_offset = exposure[slot].y;
    float own_shade =
        SHADE_DECAY *
        get_plane<float>(shade, slot, LIGHT_CELLS, LIGHT_CELLS).sample(background_origin);
    if (fabsf(own_shade) < MIN_SHADE) own_shade = 0;
    __syncthreads();

    const Plane<float2> means = {previous_means, LIGHT_CELLS, LIGHT_CELLS};
    const float2 foreground = means.sample(foreground_origin);
    const float expected = foreground.y > 0.5f ? foreground.x : means.sample(background_origin).x;
    const float relit =
        fmaxf(0.25f * current / (scale * scale) * expf(log_gain + own_shade) + level_offset, 0);
    float2 tone;
    const bool has_tone_change = fit_tone_change(relit, expected, tone);
    const float ratio = ratios[cell] = logf((expected + BLACK_OFFSET) / (relit + BLACK_OFFSET));
    __syncthreads();

    if (is_median<CELL_COUNT>(ratio, [&](int i) { return ratios[i]; }))
        atomicMax(&median_cell, cell);
    __syncthreads();

    float step = ratios[median_cell];
    const int inlier_count = __syncthreads_count(is_inlier(ratio, step));
    const int unchanged_count =
        __syncthreads_count(!is_inlier(ratio, step) && fabsf(ratio) < MIN_GAIN_STEP);
    if (fabsf(step) <= MIN_GAIN_STEP || inlier_count < MIN_INLIER_FRACTION * CELL_COUNT ||
        unchanged_count >= MAX_UNCHANGED_FRACTION * CELL_COUNT)
        step = 0;

    const Plane<float> grid = {ratios, LIGHT_CELLS, LIGHT_CELLS};
    const auto get_residual = [&](int i) { return grid(x + i % 5 - 2, y + i / 5 - 2) - step; };
    float residuals[25], local = 0;
    int local_inliers = 0;
#pragma unroll
    for (int i = 0; i < 25; ++i) residuals[i] = get_residual(i);
    for (int i = 0; i < 25; ++i) {
        if (is_median<25>(get_residual(i), [&](int k) { return residuals[k]; }))
            local = get_residual(i);
    }
#pragma unroll
    for (int i = 0; i < 25; ++i) local_inliers += is_inlier(residuals[i], local);
    const int shaded_count =
        __syncthreads_count(fabsf(local) > STRONG_SHADE && local_inliers >= MIN_SHADE_INLIERS);
    if (is_searching[slot]) return;
    if (!has_tone_change) tone = make_float2(step, 0);
    if (cell == 0)
        exposure[slot] = make_float2(
            clamp(log_gain + tone.x, -MAX_EXPOSURE, MAX_EXPOSURE),
            expf(tone.x) * level_offset + tone.y);
    if (!has_tone_change && shaded_count >= MIN_SHADED_CELLS && fabsf(local) > WEAK_SHADE)
        own_shade += local;
    shade[slot * CELL_COUNT + cell] = own_shade;
}

// A thread relights one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) relight(
    const u8* __restrict__ image, const float2* __restrict__ exposure,
    const float* __restrict__ shade, u8* __restrict__ relit, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float2 at = make_float2(
        (pixel.x + 0.5f) * LIGHT_CELLS / width - 0.5f,
        (pixel.y + 0.5f) * LIGHT_CELLS / height - 0.5f);
    const float gain = expf(
        exposure[blockIdx.z].x + get_plane(shade, blockIdx.z, LIGHT_CELLS, LIGHT_CELLS).sample(at));
#pragma unroll
    for (int c = 0; c < 3; ++c)
        relit[3 * pixel.index + c] = __float2int_rn(
            clamp(gain * image[3 * pixel.index + c] + exposure[blockIdx.z].y, 0.0f, 255.0f));
}
