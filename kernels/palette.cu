// Histograms over the RGB cube, and the cut-out on which an object's saliency is computed.
#include "common.cuh"
#include "quads.cuh"

constexpr int PALETTE_THREADS = 256;
// Even 32^3 counters do not fit in shared memory, but a segment of a real image uses few of them.
// So a block has a small table in which the first bin to hash to an entry keeps it.
constexpr int TABLE_BITS = 11;
constexpr int TABLE_SIZE = 1 << TABLE_BITS;
constexpr u32 NO_BIN = 0xffffffffu;
constexpr u32 GOLDEN_RATIO = 0x9e3779b9u;  // Knuth's multiplier, which scatters nearby keys.

// A bin has FIELDS counters: the count alone, or red, green, blue and the count.
template <int FIELDS>
__device__ __forceinline__ void accumulate_colors(
    const u8* __restrict__ image, const u8* __restrict__ mask, i64* totals, i64 pixel_count,
    u32 bins) {
    __shared__ u32 keys[TABLE_SIZE];
    __shared__ u32 table[FIELDS][TABLE_SIZE];
    const i64 slot = blockIdx.y;
    u64* histogram = reinterpret_cast<u64*>(totals) + slot * bins * bins * bins * FIELDS;
    for (int entry = threadIdx.x; entry < TABLE_SIZE; entry += PALETTE_THREADS) {
        keys[entry] = NO_BIN;
#pragma unroll
        for (int f = 0; f < FIELDS; ++f) table[f][entry] = 0;
    }
    __syncthreads();

    // Successive pixels of one bin add up in registers, which avoids most atomics in flat areas.
    u32 run_bin = NO_BIN, run[FIELDS] = {};
    const auto end_run = [&] {
        if (run_bin == NO_BIN) return;
        const u32 entry = (run_bin * GOLDEN_RATIO) >> (32 - TABLE_BITS);
        const u32 key = atomicCAS(&keys[entry], NO_BIN, run_bin);
#pragma unroll
        for (int f = 0; f < FIELDS; ++f) {
            if (key == NO_BIN || key == run_bin) {
                atomicAdd(&table[f][entry], run[f]);
            } else {
                atomicAdd(histogram + run_bin * FIELDS + f, u64(run[f]));
            }
            run[f] = 0;
        }
    };

    constexpr int STEP = PALETTE_THREADS * QUAD;
    const i64 segment = ((pixel_count - 1) / (i64(gridDim.x) * STEP) + 1) * STEP;
    const i64 start = blockIdx.x * segment;
    for (i64 first = start + threadIdx.x * QUAD; first < start + segment; first += STEP) {
        const u32 is_selected =
            mask ? load_word(mask + slot * pixel_count, first, pixel_count) : ~0u;
        if (is_selected == 0) continue;
        const Quad quad = load_quad(image + 3 * slot * pixel_count, first, pixel_count);
#pragma unroll
        for (int i = 0; i < QUAD; ++i) {
            if (get_byte(is_selected, i) == 0 || outside(first + i, pixel_count)) continue;
            u32 bin = 0;
#pragma unroll
            for (int c = 0; c < 3; ++c) bin = bin * bins + (quad.channel(i, c) * bins >> 8);
            if (bin != run_bin) end_run();
            run_bin = bin;
#pragma unroll
            for (int f = 0; f < FIELDS; ++f) run[f] += f == FIELDS - 1 ? 1 : quad.channel(i, f);
        }
    }
    end_run();
    __syncthreads();

    for (int entry = threadIdx.x; entry < TABLE_SIZE; entry += PALETTE_THREADS) {
        if (keys[entry] == NO_BIN) continue;
#pragma unroll
        for (int f = 0; f < FIELDS; ++f) {
            atomicAdd(histogram + keys[entry] * FIELDS + f, u64(table[f][entry]));
        }
    }
}

// A thread counts four pixels at a time. A block takes one contiguous segment of the image of slot
// blockIdx.y, counts it in shared memory and adds that to the histogram. `mask` may be null.
extern "C" __global__ void __launch_bounds__(PALETTE_THREADS) count_colors(
    const u8* __restrict__ image, const u8* __restrict__ mask, i64* __restrict__ counts,
    i64 pixel_count, int bins) {
    accumulate_colors<1>(image, mask, counts, pixel_count, bins);
}

// Threads and blocks work as in count_colors, and add up the three channels as well.
extern "C" __global__ void __launch_bounds__(PALETTE_THREADS) sum_colors(
    const u8* __restrict__ image, const u8* __restrict__ mask, i64* __restrict__ sums,
    i64 pixel_count, int bins) {
    accumulate_colors<4>(image, mask, sums, pixel_count, bins);
}

// A thread writes one byte of the canvas, and a block a run of them in one row of slot blockIdx.z.
// `width` and `height` are the image's; the canvas has 2^doublings times as many of each.
extern "C" __global__ void __launch_bounds__(PALETTE_THREADS) cut_out(
    const u8* __restrict__ image, const u8* __restrict__ mask, const u8* __restrict__ fill,
    u8* __restrict__ canvas, int width, int height, int doublings) {
    const int row_bytes = 3 * (width << doublings);
    const int byte = blockIdx.y * PALETTE_THREADS + threadIdx.x, y = blockIdx.x;
    if (outside(byte, row_bytes)) return;
    const i64 slot = blockIdx.z;
    const i64 source = (slot * height + (y >> doublings)) * width + (byte / 3 >> doublings);
    const u8* color = mask[source] ? image + 3 * source : fill + 3 * slot;
    canvas[(slot * (height << doublings) + y) * row_bytes + byte] = color[byte % 3];
}
