// Track status, and the search for a lost object. A window is (x, y, width, height).
#include "common.cuh"
#include "extents.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/presence.py"

constexpr int THREADS = 512;

// A block is a slot. Threads stride over its flow, and their sums are added in a fixed order.
extern "C" __global__ void __launch_bounds__(THREADS) measure_change(
    const float2* __restrict__ flow, const float* __restrict__ foreground,
    const float* __restrict__ flow_confidence, const int4* __restrict__ windows,
    const int4* __restrict__ last_windows, float* __restrict__ change, int width, int height) {
    const int slot = blockIdx.x, count = width * height;
    const auto field = get_plane(flow, slot, width, height);
    const auto coverage = get_plane(foreground, slot, 2 * width, 2 * height);
    const auto confidences = get_plane(flow_confidence, slot, 2 * width, 2 * height);
    const int4 window = windows[slot], last_window = last_windows[slot];
    float mean_confidence = 0;
    for (int i = threadIdx.x; i < count; i += THREADS)
        mean_confidence += confidences(i % width * 2, i / width * 2);
    mean_confidence = block_sum(mean_confidence) / count;

    float sums[4] = {};  // area, movement across and down, changed area
    for (int i = threadIdx.x; i < count; i += THREADS) {
        const int x = i % width, y = i / width;
        const float2 window_flow = make_float2(
            ((x + 0.5f) * (window.z - last_window.z) + (window.x - last_window.x) * width) /
                last_window.z,
            ((y + 0.5f) * (window.w - last_window.w) + (window.y - last_window.y) * height) /
                last_window.w);
        const float2 movement = 2 * (field(x, y) - window_flow);
        const float fraction = coverage(2 * x, 2 * y);
        sums[0] += fraction, sums[1] += fraction * movement.x, sums[2] += fraction * movement.y;
        if (length(movement) > 1 ||
            confidences(2 * x, 2 * y) < LOW_CONFIDENCE_RATIO * mean_confidence)
            sums[3] += fraction;
    }
    block_sums(sums);
    if (threadIdx.x != 0) return;
    change[3 * slot] = mean_confidence;
    change[3 * slot + 1] = length(make_float2(sums[1], sums[2])) / (sums[0] + 1e-3f);
    change[3 * slot + 2] = sums[3] / (sums[0] + 1e-3f);
}

// A block is a slot. Threads stride over its bins, and their sums are added in a fixed order.
extern "C" __global__ void __launch_bounds__(THREADS) measure_color_similarity(
    const float* __restrict__ observed, const float* __restrict__ learned,
    float* __restrict__ color_similarity, int bin_count) {
    const i64 first = i64(blockIdx.x) * 2 * bin_count;
    float overlap = 0;
    for (int bin = threadIdx.x; bin < bin_count; bin += THREADS)
        overlap += sqrtf(observed[first + bin] * learned[first + bin]);
    overlap = block_sum(overlap);
    if (threadIdx.x == 0) color_similarity[blockIdx.x] = overlap / bin_count;
}

// A block is a slot. All its threads rewrite phi if the object is still; the first does the rest.
extern "C" __global__ void __launch_bounds__(THREADS) update_track_status(
    const float* __restrict__ expected_iou, const float* __restrict__ color_similarity,
    const float* __restrict__ change, const Extent* __restrict__ extents,
    const int4* __restrict__ windows, const float* __restrict__ mean_area,
    const u8* __restrict__ ids, const i32* __restrict__ is_searching,
    const i32* __restrict__ is_rejected, float cut_flow_confidence, float still_shift,
    float still_change, float min_score, float min_area, float keep_score, float find_score,
    float clear_score, float find_area, float clear_area, float find_color_similarity,
    float rise_rate, float fall_rate, const float* __restrict__ foreground, float* __restrict__ phi,
    float* __restrict__ mean_track_score, float* __restrict__ confidence,
    u8* __restrict__ visible_ids, i32* __restrict__ is_following, i32* __restrict__ is_learning,
    i32* __restrict__ is_clear, int pixel_count) {
    const i64 slot = blockIdx.x;
    const float track_score = expected_iou[slot] * sqrtf(color_similarity[slot]);
    const float pixel_area = float(windows[slot].z) * windows[slot].w / pixel_count;
    const float area = extents[slot].area * pixel_area / mean_area[slot];
    const bool is_candidate = is_searching[slot],
               is_cut = !is_candidate && change[3 * slot] < cut_flow_confidence;
    const bool is_still = !is_candidate && !is_cut && change[3 * slot + 1] < still_shift &&
                          change[3 * slot + 2] < still_change;
    for (int i = threadIdx.x; is_still && i < pixel_count; i += THREADS) {
        phi[slot * pixel_count + i] = 2 * foreground[slot * pixel_count + i] - 1;
    }
    if (threadIdx.x != 0) return;
    const float ratio = track_score / mean_track_score[slot];
    const bool is_valid =
        !is_rejected[slot] && !is_cut && !is_still && track_score >= min_score && area >= min_area;
    const bool is_whole = area >= find_area && color_similarity[slot] >= find_color_similarity;
    const bool has_moved =
        is_valid && (is_candidate ? is_whole && ratio >= find_score : ratio >= keep_score);
    if (has_moved)
        mean_track_score[slot] +=
            (ratio > 1 ? rise_rate : fall_rate) * (track_score - mean_track_score[slot]);
    confidence[slot] = is_still || has_moved ? expected_iou[slot] * sqrtf(expected_iou[slot]) : 0;
    visible_ids[slot] = is_still || has_moved ? ids[slot] : 0;
    is_following[slot] = is_valid, is_learning[slot] = has_moved;
    is_clear[slot] = has_moved && ratio >= clear_score && area >= clear_area;
}

// A thread copies one word of slot blockIdx.y.
extern "C" __global__ void __launch_bounds__(THREADS) copy_slots(
    const i32* __restrict__ is_selected, const void* __restrict__ source, void* __restrict__ target,
    int words) {
    const int word = blockIdx.x * THREADS + threadIdx.x;
    if (outside(word, words) || !is_selected[blockIdx.y]) return;
    const i64 at = i64(blockIdx.y) * words + word;
    static_cast<u32*>(target)[at] = static_cast<const u32*>(source)[at];
}

// A block loads the template's TILE x TILE samples into shared memory; a thread scores one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) match_template(
    const float4* __restrict__ color, const float* __restrict__ fit,
    const float4* __restrict__ template_image, int template_width, int template_height,
    float span_x, float span_y, float* __restrict__ score, int width, int height) {
    static_assert(TEMPLATE_CELLS == TILE, "a thread loads one sample of the template");
    __shared__ float4 samples[TILE_THREADS];
    __shared__ int2 offsets[TILE_THREADS];
    const float fraction_x = (threadIdx.x + 0.5f) / TILE, fraction_y = (threadIdx.y + 0.5f) / TILE;
    samples[thread_rank()] = get_plane(template_image, blockIdx.z, template_width, template_height)(
        int(fraction_x * template_width), int(fraction_y * template_height));
    offsets[thread_rank()] = make_int2(
        __float2int_rn((fraction_x - 0.5f) * span_x), __float2int_rn((fraction_y - 0.5f) * span_y));
    __syncthreads();
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const auto colors = get_plane(color, blockIdx.z, width, height);
    const auto fits = get_plane(fit, blockIdx.z, width, height);
    float gains = 0, losses = 0;
    int foreground_count = 0;
    for (int i = 0; i < TILE_THREADS; ++i) {
        const int x = pixel.x + offsets[i].x, y = pixel.y + offsets[i].y;
        if (samples[i].w > 0.5f) {
            gains +=
                fits(x, y) -
                fminf(compute_color_distance(colors(x, y), samples[i]) / COLOR_UNIT, MAX_MISMATCH);
            ++foreground_count;
        } else {
            losses += fmaxf(fits(x, y), 0);
        }
    }
    score[pixel.index] =
        gains / max(foreground_count, 1) - losses / max(TILE_THREADS - foreground_count, 1);
}
