// Log likelihood ratios of foreground against background: learning and accumulating them.
#include "common.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/evidence.py"

constexpr int LEARN_THREADS = 1024;
constexpr int BINS_PER_THREAD = MAX_BINS / LEARN_THREADS;

// A block learns one slot's model: it counts in shared memory, in integers, smooths the counts
// along each axis, and blends them in. A thread strides over the pixels, then owns up to four bins.
// `weights`, `active`, `anchor` and `densities` may each be null.
extern "C" __global__ void __launch_bounds__(LEARN_THREADS) learn_ratios(
    const u16* __restrict__ bins, const float* __restrict__ score,
    const float* __restrict__ weights, int pixel_count, float gain, float offset,
    const i32* __restrict__ active, const float* __restrict__ anchor, float* __restrict__ densities,
    float* __restrict__ ratios, int size_p, int size_q, int size_r, float spread_p, float spread_q,
    float spread_r, float prior, bool normalize, float foreground_rate, float background_rate,
    float foreground_anchoring, float background_anchoring) {
    // Integer counts at first, and then the bits of floats.
    __shared__ int cells[2][MAX_BINS];
    const i64 slot = blockIdx.x;
    const bool is_active = active == nullptr || active[slot] != 0;
    const int size = size_p * size_q * size_r;
    for (int bin = threadIdx.x; bin < MAX_BINS; bin += LEARN_THREADS)
        cells[FOREGROUND][bin] = cells[BACKGROUND][bin] = 0;
    __syncthreads();

    int totals[2] = {};
    for (int i = threadIdx.x; is_active && i < pixel_count; i += LEARN_THREADS) {
        const i64 at = slot * pixel_count + i;
        const float full_count = weights ? COUNT_STEPS * weights[at] : COUNT_STEPS;
        const int foreground = __float2int_rn(__saturatef(score[at] * gain + offset) * full_count);
        const int background = __float2int_rn(full_count) - foreground;
        if (foreground) atomicAdd(&cells[FOREGROUND][bins[at]], foreground);
        if (background) atomicAdd(&cells[BACKGROUND][bins[at]], background);
        totals[FOREGROUND] += foreground, totals[BACKGROUND] += background;
    }
    block_sums(totals);

    float bin_values[2][BINS_PER_THREAD];
    const auto for_each_bin = [&](auto visit) {
#pragma unroll
        for (int k = 0; k < BINS_PER_THREAD; ++k) {
            const int bin = k * LEARN_THREADS + threadIdx.x;
            if (inside(bin, size)) visit(bin, bin_values[FOREGROUND][k], bin_values[BACKGROUND][k]);
        }
    };
    const auto scale = [&](int total) {
        return normalize ? size / float(total + COUNT_STEPS) : 1.0f / COUNT_STEPS;
    };
    for_each_bin([&](int bin, float& foreground, float& background) {
        foreground = cells[FOREGROUND][bin] * scale(totals[FOREGROUND]);
        background = cells[BACKGROUND][bin] * scale(totals[BACKGROUND]);
    });
    const auto smooth_axis = [&](int length, int stride, float fraction) {
        if (fraction == 0) return;
        for_each_bin([&](int bin, float& foreground, float& background) {
            cells[FOREGROUND][bin] = __float_as_int(foreground),
            cells[BACKGROUND][bin] = __float_as_int(background);
        });
        __syncthreads();
        for_each_bin([&](int bin, float& foreground, float& background) {
            const int index = bin / stride % length;
            const int before = index > 0 ? bin - stride : bin,
                      after = index + 1 < length ? bin + stride : bin;
            const auto sum_neighbors = [&](int layer) {
                return __int_as_float(cells[layer][before]) + __int_as_float(cells[layer][after]);
            };
            foreground = (1 - 2 * fraction) * foreground + fraction * sum_neighbors(FOREGROUND);
            background = (1 - 2 * fraction) * background + fraction * sum_neighbors(BACKGROUND);
        });
        __syncthreads();
    };
    smooth_axis(size_r, 1, spread_r);
    smooth_axis(size_q, size_r, spread_q);
    smooth_axis(size_p, size_q * size_r, spread_p);
    if (!is_active) return;

    for_each_bin([&](int bin, float& foreground, float& background) {
        const auto blend = [&](float density, int layer, float anchoring, float rate) {
            const i64 at = (2 * slot + layer) * size + bin;
            if (anchor) density += anchoring * (anchor[at] - density);
            if (densities) density = densities[at] += rate * (density - densities[at]);
            return density + prior;
        };
        const float odds = blend(foreground, FOREGROUND, foreground_anchoring, foreground_rate) /
                           blend(background, BACKGROUND, background_anchoring, background_rate);
        ratios[slot * size + bin] = clamp(logf(odds), -RATIO_LIMIT, RATIO_LIMIT);
    });
}

// A thread bins one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) index_cells(
    const u8* __restrict__ labels, int cells, u16* __restrict__ bins, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    bins[pixel.index] =
        (labels[pixel.index] * cells + pixel.y * cells / height) * cells + pixel.x * cells / width;
}

// A thread initializes one pixel's evidence and level set.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) initialize_evidence(
    const float* __restrict__ foreground, const float* __restrict__ flow_confidence,
    const float* __restrict__ distance, const float* __restrict__ shape,
    const float* __restrict__ area_deficit, float bias, float warped_mask_weight,
    float inside_weight, float outside_weight, float shape_weight, float area_deficit_weight,
    float* __restrict__ evidence, float* __restrict__ phi, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const i64 at = pixel.index;
    const float deficit = area_deficit[blockIdx.z], level = foreground[at] - 0.5f;
    const float depth = sqrtf(fabsf(distance[at]) + 0.5f) - 1;
    const float slope = distance[at] > 0 ? inside_weight : -outside_weight * (1 - 0.5f * deficit);
    phi[at] = level;
    evidence[at] = bias + slope * depth + 2 * warped_mask_weight * flow_confidence[at] * level +
                   shape_weight * (2 * shape[at] - 1) + area_deficit_weight * deficit;
}

// A block scores the flow vectors under its tile, each once, into shared memory. A thread then
// interpolates them at one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) add_motion_evidence(
    const float2* __restrict__ flow, const Motion* __restrict__ motions,
    const float* __restrict__ mean_speed, float motion_weight, float lag_weight,
    float* __restrict__ evidence, int width, int height) {
    constexpr int SIDE = TILE / 2 + 2;
    __shared__ float log_odds[SIDE * SIDE];
    const int slot = blockIdx.z;
    if (thread_rank() < SIDE * SIDE) {
        const int x =
            clamp(int(blockIdx.x) * TILE / 2 + thread_rank() % SIDE - 1, 0, width / 2 - 1);
        const int y =
            clamp(int(blockIdx.y) * TILE / 2 + thread_rank() / SIDE - 1, 0, height / 2 - 1);
        const float2 origin = point(x, y) + get_plane(flow, slot, width / 2, height / 2)(x, y);
        const auto log_distance = [&](int layer) {
            return logf(
                2 * length(origin - motions[2 * slot + layer].to_level(2)(point(x, y))) +
                FLOW_NOISE);
        };
        const float background_error = log_distance(BACKGROUND);
        const float lag = fminf(background_error - logf(0.5f * mean_speed[slot] + FLOW_NOISE), 0);
        log_odds[thread_rank()] =
            motion_weight * (background_error - log_distance(FOREGROUND)) + lag_weight * lag;
    }
    __syncthreads();
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float2 at = to_half_scale(threadIdx.x, threadIdx.y) + point(1, 1);
    evidence[pixel.index] +=
        interpolate_bilinear(at, [&](int x, int y) { return log_odds[y * SIDE + x]; });
}

// A block smooths a tile's ratios in shared memory, if `patch_weight` is not 0; a thread is a
// pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) add_bin_evidence(
    const u16* __restrict__ bins, const float* __restrict__ ratios, int bin_count,
    const float* __restrict__ weights, float pixel_weight, float patch_weight,
    float* __restrict__ evidence, int width, int height) {
    __shared__ Window<BLUR_RADIUS> window;
    const auto ratio = [&](int x, int y) {
        const i64 at = (i64(blockIdx.z) * height + y) * width + x;
        return ratios[i64(blockIdx.z) * bin_count + bins[at]] * (weights ? weights[at] : 1);
    };
    const float mean = patch_weight == 0 ? 0 : window.smooth(width, height, ratio);
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    evidence[pixel.index] += pixel_weight * ratio(pixel.x, pixel.y) + patch_weight * mean;
}

// A thread interpolates its pixel's cluster's grid. `motions` may be null.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) add_cell_evidence(
    const u8* __restrict__ labels, const float* __restrict__ ratios, int clusters, int cells,
    const Motion* __restrict__ motions, float gain, float* __restrict__ evidence, int width,
    int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    float2 at = point(pixel.x, pixel.y);
    if (motions) at = motions[2 * blockIdx.z + FOREGROUND](at);
    at = make_float2((at.x + 0.5f) * cells / width - 0.5f, (at.y + 0.5f) * cells / height - 0.5f);
    const auto grid = get_plane(ratios, blockIdx.z * clusters + labels[pixel.index], cells, cells);
    evidence[pixel.index] += gain * grid.sample(at);
}
