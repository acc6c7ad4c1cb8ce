// Whole frames to canvases, and level sets back to whole frames. A window is (x, y, width, height).
#include "common.cuh"
#include "extents.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/frames.py"
#include "gpuseg/frame.py"

constexpr int PAINT_COLUMNS = 32;
constexpr int PAINT_ROWS = 8;
constexpr int PAINT_RUN = 8;

// Written by the host for each frame, so a captured graph can read any frame in any layout.
struct FrameView {
    struct {
        i64 address, row_stride, column_stride;
    } channels[3];
    i64 height, width, chroma_shift_y, chroma_shift_x;
    i64 conversion[3][4];
    // The address for the frame's labels, or 0 if they go to the host as bits, and its objects.
    i64 labels, first_slot, slots;

    __device__ int shift_x(int channel) const {
        return channel ? chroma_shift_x : 0;
    }

    __device__ int shift_y(int channel) const {
        return channel ? chroma_shift_y : 0;
    }

    // A byte of a channel's own plane, with replicated borders.
    __device__ int level(int channel, int x, int y) const {
        const i64 row =
            clamp(y, 0, int(height - 1) >> shift_y(channel)) * channels[channel].row_stride;
        const i64 column =
            clamp(x, 0, int(width - 1) >> shift_x(channel)) * channels[channel].column_stride;
        return reinterpret_cast<const u8*>(channels[channel].address)[row + column];
    }

    // One channel of RGB from the three that are stored.
    __device__ int convert(int channel, const int (&levels)[3]) const {
        const i64* row = conversion[channel];
        const int sum = int(row[0]) * levels[0] + int(row[1]) * levels[1] + int(row[2]) * levels[2];
        return clamp((sum + int(row[3])) >> CONVERSION_BITS, 0, 255);
    }
};
static_assert(sizeof(FrameView) == VIEW_FIELDS * sizeof(i64), "the host writes VIEW_FIELDS values");

// The rounded mean of the 2 x 2 rounded samples that make one canvas pixel of one channel.
__device__ __forceinline__ int sample_channel(
    const FrameView& frame, int channel, int4 window, Pixel pixel, int width, int height) {
    const int shift_x = frame.shift_x(channel), shift_y = frame.shift_y(channel);
    const auto level = [&](int x, int y) { return float(frame.level(channel, x, y)); };
    const float step_x = float(window.z) / (2 * width), step_y = float(window.w) / (2 * height);
    int total = 2;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
        const float x = (window.x + (2 * pixel.x + k % 2 + 0.5f) * step_x) / (1 << shift_x) - 0.5f;
        const float y = (window.y + (2 * pixel.y + k / 2 + 0.5f) * step_y) / (1 << shift_y) - 0.5f;
        total += __float2int_rn(interpolate_bilinear(make_float2(x, y), level));
    }
    return total >> 2;
}

// A thread makes one canvas pixel. Only these samples of a frame are ever converted to RGB.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, 2) sample_windows(
    const FrameView* __restrict__ frames, const i32* __restrict__ videos,
    const int4* __restrict__ windows, u8* __restrict__ canvas, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const FrameView& frame = frames[videos[blockIdx.z]];
    int levels[3];
#pragma unroll
    for (int c = 0; c < 3; ++c) {
        levels[c] = sample_channel(frame, c, windows[blockIdx.z], pixel, width, height);
    }
#pragma unroll
    for (int c = 0; c < 3; ++c) canvas[3 * pixel.index + c] = frame.convert(c, levels);
}

// A block smooths a tile's colors, with and without the mask, in shared memory; a thread is a
// pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) fit_edges(
    const u8* __restrict__ canvas, const float* __restrict__ phi, float4* __restrict__ edge_models,
    int width, int height) {
    __shared__ Window<EDGE_RADIUS, 7> window;
    float means[7];  // color, masked color, mask
    window.smooth(width, height, means, [&](int x, int y, float* values) {
        const i64 at = (i64(blockIdx.z) * height + y) * width + x;
        values[6] = __saturatef(phi[at] + 0.5f);
#pragma unroll
        for (int c = 0; c < 3; ++c)
            values[c] = canvas[3 * at + c], values[3 + c] = values[6] * values[c];
    });
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float fraction = means[6];
    const auto difference = [&](int c) {
        return (means[3 + c] - fraction * means[c]) / (fraction * (1 - fraction) + 0.01f);
    };
    float4 model = make_float4(difference(0), difference(1), difference(2), 0);
    model =
        1 / (model.x * model.x + model.y * model.y + model.z * model.z + MIN_EDGE_CONTRAST) * model;
    model.w = fraction - 0.5f - model.x * means[0] - model.y * means[1] - model.z * means[2];
    edge_models[pixel.index] = model;
}

// The bytes in a row of a window's bits. Each holds a run that starts at a multiple of eight.
__device__ __forceinline__ int get_bit_pitch(int4 window) {
    return (window.x + window.z + PAINT_RUN - 1) / PAINT_RUN - window.x / PAINT_RUN;
}

// A thread resets one slot's extent, and puts its bits after those of the earlier slots.
extern "C" __global__ void initialize_output(
    const int4* __restrict__ windows, int4* __restrict__ output_windows,
    Extent* __restrict__ extents, i64* __restrict__ starts, int slots) {
    const int slot = blockIdx.x * blockDim.x + threadIdx.x;
    if (outside(slot, slots)) return;
    i64 start = 0;
    for (int k = 0; k < slot; ++k) start += i64(get_bit_pitch(windows[k])) * windows[k].w;
    output_windows[slot] = windows[slot], extents[slot] = Extent::none(), starts[slot] = start;
}

__device__ __forceinline__ bool overlaps(int4 window, int left, int length, int y) {
    return left < window.x + window.z && window.x < left + length && window.y <= y &&
           y < window.y + window.w;
}

// The offset that the color of the frame's pixel adds to a level set that is near 0 there.
__device__ __forceinline__ float compute_edge_offset(
    const FrameView& frame, int x, int y, float4 model) {
    int levels[3];
#pragma unroll
    for (int c = 0; c < 3; ++c)
        levels[c] = frame.level(c, x >> frame.shift_x(c), y >> frame.shift_y(c));
    const float fraction = model.w + model.x * frame.convert(0, levels) +
                           model.y * frame.convert(1, levels) + model.z * frame.convert(2, levels);
    return 2 * MAX_EDGE_OFFSET * clamp(fraction, -0.5f, 0.5f);
}

// A thread labels a run of eight pixels of video blockIdx.z, and stores them as one word, or as one
// byte for each window that they overlap; a warp does part of a row. `edge_models` may be null.
extern "C" __global__ void __launch_bounds__(PAINT_COLUMNS* PAINT_ROWS) paint_labels(
    const float* __restrict__ phi, const int4* __restrict__ windows, const u8* __restrict__ ids,
    const FrameView* __restrict__ frames, const float4* __restrict__ edge_models,
    const i64* __restrict__ starts, u8* __restrict__ bits, Extent* __restrict__ extents,
    int canvas_width, int canvas_height) {
    const FrameView& frame = frames[blockIdx.z];
    const int width = frame.width, height = frame.height;
    const int first_slot = frame.first_slot, end_slot = first_slot + frame.slots;
    const int warp_left = blockIdx.x * PAINT_COLUMNS * PAINT_RUN;
    const int left = warp_left + threadIdx.x * PAINT_RUN, y = blockIdx.y * PAINT_ROWS + threadIdx.y;
    float highest[PAINT_RUN] = {};
    u32 run_labels[PAINT_RUN] = {};
    for (int slot = first_slot; slot < end_slot; ++slot) {
        const int4 window = windows[slot];
        if (!ids[slot] || !overlaps(window, left, PAINT_RUN, y)) continue;
        const auto level_set = get_plane(phi, slot, canvas_width, canvas_height);
        const float step_x = float(canvas_width) / window.z,
                    step_y = float(canvas_height) / window.w;
#pragma unroll
        for (int i = 0; i < PAINT_RUN; ++i) {
            const float2 at = make_float2(
                (left + i - window.x + 0.5f) * step_x - 0.5f,
                (y - window.y + 0.5f) * step_y - 0.5f);
            float value = interpolate_bilinear(at, [&](int column, int row) {
                return edge_models ? clamp(level_set(column, row), -1.0f, 1.0f)
                                   : level_set(column, row);
            });
            if (edge_models && fabsf(value) < MAX_EDGE_OFFSET) {
                value += compute_edge_offset(
                    frame, left + i, y,
                    get_plane(edge_models, slot, canvas_width, canvas_height).sample(at));
            }
            if (overlaps(window, left + i, 1, y) && value > highest[i]) {
                highest[i] = value, run_labels[i] = ids[slot];
            }
        }
    }
    for (int slot = first_slot; slot < end_slot; ++slot) {
        const int4 window = windows[slot];
        if (!ids[slot] || !overlaps(window, warp_left, PAINT_COLUMNS * PAINT_RUN, y)) continue;
        Extent extent = Extent::none();
        u32 run_bits = 0;
#pragma unroll
        for (int i = 0; i < PAINT_RUN; ++i) {
            if (run_labels[i] == ids[slot]) extent.include(left + i, y), run_bits |= 1 << i;
        }
        extent.add_warp_to(extents + slot);
        if (frame.labels || !overlaps(window, left, PAINT_RUN, y)) continue;
        const int column = left / PAINT_RUN - window.x / PAINT_RUN;
        bits[starts[slot] + i64(y - window.y) * get_bit_pitch(window) + column] = run_bits;
    }
    if (!frame.labels) return;

    u8* run = reinterpret_cast<u8*>(frame.labels) + i64(y) * width + left;
    if (inside(left + PAINT_RUN - 1, y, width, height) &&
        reinterpret_cast<u64>(run) % PAINT_RUN == 0) {
        u64 word = 0;
#pragma unroll
        for (int i = 0; i < PAINT_RUN; ++i) word |= u64(run_labels[i]) << 8 * i;
        *reinterpret_cast<u64*>(run) = word;
        return;
    }
#pragma unroll
    for (int i = 0; i < PAINT_RUN; ++i) {
        if (inside(left + i, y, width, height)) run[i] = run_labels[i];
    }
}
