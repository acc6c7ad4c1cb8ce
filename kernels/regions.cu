// Whole frames for segmenting into regions: to RGB, connected components, and an outline's
// contrast.
#include "common.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/regions.py"
#include "gpuseg/frame.py"

// Kernels that give a warp to each row have this many in a block, and blockIdx.y is the slot.
constexpr int BLOCK_ROWS = 8;

// A thread converts one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) convert_yuv(
    const u8* __restrict__ luma, const u8* __restrict__ u, const u8* __restrict__ v,
    const int4* __restrict__ conversion, u8* __restrict__ rgb, int width, int height,
    int chroma_width, int chroma_height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const int x = pixel.x >> (chroma_width < width), y = pixel.y >> (chroma_height < height);
    const i64 chroma = (i64(blockIdx.z) * chroma_height + y) * chroma_width + x;
#pragma unroll
    for (int c = 0; c < 3; ++c) {
        const int4 row = conversion[3 * blockIdx.z + c];
        const int sum = row.x * luma[pixel.index] + row.y * u[chroma] + row.z * v[chroma] + row.w;
        rgb[3 * pixel.index + c] = clamp(sum >> CONVERSION_BITS, 0, 255);
    }
}

// Connected components are a forest over a slot's pixel numbers. A parent is never after its child,
// so whatever the order of threads, a region's root ends up as its first pixel.

__device__ __forceinline__ int get_warp_row() {
    return blockIdx.x * BLOCK_ROWS + threadIdx.y;
}

// A warp walks along a row, and makes the start of each run of one label the parent of the run.
extern "C" __global__ void __launch_bounds__(WARP_SIZE* BLOCK_ROWS)
    link_runs(const u8* __restrict__ labels, i32* __restrict__ parents, int width, int height) {
    const int y = get_warp_row(), lane = threadIdx.x;
    if (outside(y, height)) return;
    const i64 row = (i64(blockIdx.y) * height + y) * width;
    int last_start = 0;
    for (int left = 0; left < width; left += WARP_SIZE) {
        const int x = left + lane;
        const bool is_start = inside(x - 1, width - 1) && labels[row + x] != labels[row + x - 1];
        const u32 starts = __ballot_sync(FULL_WARP, is_start) << (WARP_SIZE - 1 - lane);
        const int start = starts ? x - __clz(starts) : last_start;
        if (inside(x, width)) parents[row + x] = y * width + start;
        last_start = __shfl_sync(FULL_WARP, start, WARP_SIZE - 1);
    }
}

// Shortens the path as it goes. A stale read only gives an earlier ancestor, which is harmless.
__device__ __forceinline__ int find_root(i32* parents, int node) {
    for (int parent = parents[node]; parent != node;) {
        const int grandparent = parents[parent];
        if (grandparent != parent) atomicMin(parents + node, grandparent);
        node = parent, parent = grandparent;
    }
    return node;
}

__device__ __forceinline__ void unite(i32* parents, int first, int second) {
    first = find_root(parents, first), second = find_root(parents, second);
    while (first != second) {
        const int later = max(first, second), earlier = min(first, second);
        // If another thread gave `later` a parent meanwhile, that parent is still to be united.
        first = atomicMin(parents + later, earlier);
        second = first == later ? later : earlier;
    }
}

// A thread unites its pixel's run with those above that it is the first of the run to touch.
extern "C" __global__ void __launch_bounds__(TILE_THREADS)
    join_runs(const u8* __restrict__ labels, i32* parents, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const auto matches = [&](int dx, int dy) {
        return inside(pixel.x + dx, pixel.y + dy, width, height) &&
               labels[pixel.index + dy * width + dx] == labels[pixel.index];
    };
    const int here = pixel.y * width + pixel.x;
    i32* forest = parents + (pixel.index - here);
    const bool is_start = !matches(-1, 0);
    if (matches(0, -1)) {
        if (is_start) unite(forest, here, here - width);
        return;
    }
    if (is_start && matches(-1, -1)) unite(forest, here, here - width - 1);
    if (matches(1, -1)) unite(forest, here, here - width + 1);
}

// A warp counts the roots in a row, and gives each its rank among them.
extern "C" __global__ void __launch_bounds__(WARP_SIZE* BLOCK_ROWS) rank_roots(
    const i32* __restrict__ parents, i32* __restrict__ ranks, i32* __restrict__ counts, int width,
    int height) {
    const int y = get_warp_row(), lane = threadIdx.x;
    if (outside(y, height)) return;
    const i64 row = i64(blockIdx.y) * height + y;
    int count = 0;
    for (int x = lane; x - lane < width; x += WARP_SIZE) {
        const bool is_root = inside(x, width) && parents[row * width + x] == y * width + x;
        const u32 roots = __ballot_sync(FULL_WARP, is_root);
        if (is_root) ranks[row * width + x] = count + __popc(roots & ((1u << lane) - 1));
        count += __popc(roots);
    }
    if (lane == 0) counts[row] = count;
}

// A warp adds up the counts of the rows above its own.
extern "C" __global__ void __launch_bounds__(WARP_SIZE* BLOCK_ROWS)
    offset_rows(const i32* __restrict__ counts, i32* __restrict__ offsets, int height) {
    const int y = get_warp_row();
    if (outside(y, height)) return;
    const i64 top = i64(blockIdx.y) * height;
    int total = 0;
    for (int row = threadIdx.x; row < y; row += WARP_SIZE) total += counts[top + row];
    total = warp_sum(total);
    if (threadIdx.x == 0) offsets[top + y] = total;
}

// A thread gives its pixel the number of its root.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) number_regions(
    i32* parents, const i32* __restrict__ ranks, const i32* __restrict__ offsets,
    i32* __restrict__ regions, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const i64 top = i64(blockIdx.z) * height;
    const int root = find_root(parents + top * width, pixel.y * width + pixel.x);
    regions[pixel.index] = offsets[top + root / width] + ranks[top * width + root];
}

// A thread takes the pairs from its pixel rightward and downward. Few cross the outline, and those
// add straight to the totals.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) sum_outline_contrast(
    const u8* __restrict__ image, const u8* __restrict__ mask, i64* __restrict__ moments, int width,
    int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
        const int dx = axis ? 0 : OUTLINE_REACH, dy = OUTLINE_REACH - dx;
        const i64 other = pixel.index + dy * width + dx;
        if (outside(pixel.x + dx, pixel.y + dy, width, height)) continue;
        if (!mask[pixel.index] == !mask[other]) continue;
        int step[3];
#pragma unroll
        for (int c = 0; c < 3; ++c) step[c] = image[3 * pixel.index + c] - image[3 * other + c];
        const i64 weight = OUTLINE_SCALE / (step[0] * step[0] + step[1] * step[1] +
                                            step[2] * step[2] + OUTLINE_NOISE);
#pragma unroll
        for (int i = 0; i < 9; ++i) {
            u64* total = reinterpret_cast<u64*>(moments) + 9 * blockIdx.z + i;
            atomicAdd(total, u64(weight * step[i / 3] * step[i % 3]));
        }
    }
}
