// Itti, Koch and Niebur's saliency. gpuseg/backend/protocol/saliency.py defines every step, and the
// layout of a pyramid. Kernels that take one are given the size of the image that it was made from.
#include "common.cuh"
#include "quads.cuh"
#include "gpuseg/backend/protocol/saliency.py"

// The block of the kernels that work on two-dimensional tiles.
constexpr int BLOCK_WIDTH = 32;
constexpr int BLOCK_HEIGHT = 8;
constexpr int BLOCK_THREADS = BLOCK_WIDTH * BLOCK_HEIGHT;
// The block of those that give a whole map to one block.
constexpr int MAP_THREADS = 1024;

struct Level {
    int width, height;
    int start;  // within a plane of the pyramid
};

__device__ __forceinline__ int halve_size(int size, int times) {
    return (size + (1 << times) - 1) >> times;
}

__device__ __forceinline__ Level get_level(int width, int height, int level) {
    int start = 0;
    for (int finer = FINEST_LEVEL; finer < level; ++finer) {
        start += halve_size(width, finer) * halve_size(height, finer);
    }
    return {halve_size(width, level), halve_size(height, level), start};
}

__device__ __forceinline__ i64 get_plane_size(int width, int height) {
    return get_level(width, height, COARSEST_LEVEL + 1).start;
}

// Mirrors an index about the outermost pixels, as many times as a tiny level needs.
__device__ __forceinline__ int reflect_index(int index, int size) {
    if (0 <= index && index < size) return index;
    const int period = max(2 * size - 2, 1);
    const int phase = max(index, -index) % period;
    return min(phase, period - phase);
}

// The sum of read(-2) to read(2), weighted by 1 4 6 4 1.
template <typename Read>
__device__ __forceinline__ auto sum_binomial(Read read) {
    return read(-2) + read(2) + 4 * (read(-1) + read(1)) + 6 * read(0);
}

// Pixel (x, y) of the level above `fine`, whose pixels come from read(x, y).
template <typename Read>
__device__ __forceinline__ float halve_at(int x, int y, Level fine, Read read) {
    const auto blur_row = [&](int dy) {
        const int row = reflect_index(2 * y + dy, fine.height);
        return sum_binomial(
            [&](int dx) { return read(reflect_index(2 * x + dx, fine.width), row); });
    };
    return sum_binomial(blur_row) * (1.0f / 256);
}

// A small plane, sampled bilinearly at (x, y) / 2^doublings.
__device__ __forceinline__ float enlarge_at(
    const float* __restrict__ plane, int width, int height, int x, int y, int doublings) {
    const int left = x >> doublings, right = min(left + 1, width - 1);
    const int top = y >> doublings, bottom = min(top + 1, height - 1);
    const float step = 1.0f / (1 << doublings);
    const float across = x * step - left, down = y * step - top;
    const auto in_row = [&](int row) {
        return (1 - across) * plane[row * width + left] + across * plane[row * width + right];
    };
    return (1 - down) * in_row(top) + down * in_row(bottom);
}

// The maximum of values that are not negative, in every thread. Call it once: it contains a
// barrier, but none that would protect its shared memory from a second call.
__device__ __forceinline__ float block_max(float value) {
    __shared__ float warp_maxima[MAX_WARPS];
    const auto warp_max = [](float maximum) {
#pragma unroll
        for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
            maximum = fmaxf(maximum, __shfl_xor_sync(FULL_WARP, maximum, distance));
        }
        return maximum;
    };
    const int lane = thread_rank() % WARP_SIZE;
    value = warp_max(value);
    if (lane == 0) warp_maxima[thread_rank() / WARP_SIZE] = value;
    __syncthreads();
    return warp_max(lane < block_size() / WARP_SIZE ? warp_maxima[lane] : 0.0f);
}

constexpr int HALVE_THREADS = 128;
constexpr int HALVE_WIDTH = 80;  // output pixels, whose input is just under a word for each thread
constexpr int HALVE_HEIGHT = 8;
constexpr int HALVE_MARGIN = 8;  // bytes: two pixels, rounded up to whole words

// A block makes one tile of the half image of slot blockIdx.z. First a thread blurs a column one
// word wide, two bytes to an addition, into shared memory; then it blurs along rows, a byte at a
// time.
extern "C" __global__ void __launch_bounds__(HALVE_THREADS) halve_image(
    const u8* __restrict__ image, u8* __restrict__ result, int width, int height, int channels) {
    __shared__ u16 columns[HALVE_HEIGHT][HALVE_THREADS * QUAD];
    const int left = blockIdx.x * HALVE_WIDTH, top = blockIdx.y * HALVE_HEIGHT;
    const int first_byte = 2 * channels * left - HALVE_MARGIN;
    const i64 slot = blockIdx.z;

    u32 words[2 * HALVE_HEIGHT + 3];
#pragma unroll
    for (int i = 0; i < 2 * HALVE_HEIGHT + 3; ++i) {
        const i64 row = slot * height + reflect_index(2 * top - 2 + i, height);
        const int pitch = channels * width;
        words[i] = load_word(image + row * pitch, first_byte + QUAD * int(threadIdx.x), pitch);
    }
#pragma unroll
    for (int y = 0; y < HALVE_HEIGHT; ++y) {
#pragma unroll
        for (int odd = 0; odd < 2; ++odd) {
            const u32 pair = sum_binomial(
                [&](int dy) { return words[2 * y + 2 + dy] >> (8 * odd) & 0x00ff00ffu; });
            columns[y][QUAD * threadIdx.x + odd] = u16(pair);
            columns[y][QUAD * threadIdx.x + odd + 2] = u16(pair >> 16);
        }
    }
    __syncthreads();

    const int half_width = halve_size(width, 1), half_height = halve_size(height, 1);
    for (int byte = threadIdx.x; byte < channels * HALVE_WIDTH; byte += HALVE_THREADS) {
        const int x = left + byte / channels, channel = byte % channels;
#pragma unroll
        for (int y = 0; y < HALVE_HEIGHT; ++y) {
            if (outside(x, top + y, half_width, half_height)) continue;
            const int sum = sum_binomial([&](int dx) {
                return int(
                    columns[y][channels * reflect_index(2 * x + dx, width) + channel - first_byte]);
            });
            const i64 pixel = (slot * half_height + top + y) * half_width + x;
            result[channels * pixel + channel] = (sum + 128) >> 8;
        }
    }
}

// A thread writes one pixel of the half plane of slot blockIdx.z, and a block one tile.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) halve_plane(
    const float* __restrict__ plane, float* __restrict__ result, int width, int height) {
    const int x = blockIdx.x * BLOCK_WIDTH + threadIdx.x, half_width = halve_size(width, 1);
    const int y = blockIdx.y * BLOCK_HEIGHT + threadIdx.y, half_height = halve_size(height, 1);
    if (outside(x, y, half_width, half_height)) return;
    const i64 slot = blockIdx.z;
    const auto read = [&](int u, int v) { return plane[(slot * height + v) * width + u]; };
    result[(slot * half_height + y) * half_width + x] = halve_at(x, y, {width, height, 0}, read);
}

// Mirrors an index about the edges of the outermost pixels, as many times as a tiny image needs.
__device__ __forceinline__ int reflect_about_edges(int index, int size) {
    if (0 <= index && index < size) return index;
    const int phase = max(index, -1 - index) % (2 * size);
    return min(phase, 2 * size - 1 - phase);
}

// A thread writes one pixel of the result of slot blockIdx.z, and a block one tile.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) shrink_centered(
    const u8* __restrict__ image, u8* __restrict__ result, int width, int height, int columns,
    int rows) {
    const int x = blockIdx.x * BLOCK_WIDTH + threadIdx.x;
    const int y = blockIdx.y * BLOCK_HEIGHT + threadIdx.y;
    if (outside(x, y, columns, rows)) return;
    const i64 slot = blockIdx.z;
    const int left = 4 * x - (4 * columns - width) / 2, top = 4 * y - (4 * rows - height) / 2;
    const auto average = [](auto read) {
        return (read(0, 0) + read(1, 0) + read(0, 1) + read(1, 1) + 2) >> 2;
    };
#pragma unroll
    for (int channel = 0; channel < 3; ++channel) {
        result[3 * ((slot * rows + y) * columns + x) + channel] = average([&](int u, int v) {
            return average([&](int du, int dv) {
                const i64 row = slot * height + reflect_about_edges(top + 2 * v + dv, height);
                const int column = reflect_about_edges(left + 2 * u + du, width);
                return int(image[3 * (row * width + column) + channel]);
            });
        });
    }
}

// A thread strides over the bytes of slot blockIdx.y, a word at a time, and a block raises the
// slot's maximum once.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    find_brightest(const u8* __restrict__ image, i32* __restrict__ brightest, i64 byte_count) {
    const i64 stride = i64(gridDim.x) * BLOCK_THREADS * QUAD;
    const i64 start = (i64(blockIdx.x) * BLOCK_THREADS + threadIdx.x) * QUAD;
    u32 maximum = 0;
    for (i64 first = start; first < byte_count; first += stride) {
        const u32 word = load_word(image + blockIdx.y * byte_count, first, byte_count);
#pragma unroll
        for (int i = 0; i < QUAD; ++i) maximum = max(maximum, get_byte(word, i));
    }
    const int block_maximum = int(block_max(maximum));
    if (threadIdx.x == 0) atomicMax(brightest + blockIdx.y, block_maximum);
}

// A thread makes the three color features of one pixel, and a block a run of them, in slot
// blockIdx.y.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) split_features(
    const u8* __restrict__ image, const i32* __restrict__ brightest, float* __restrict__ pyramid,
    int width, int height) {
    const int count = halve_size(width, FINEST_LEVEL) * halve_size(height, FINEST_LEVEL);
    const int index = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (outside(index, count)) return;
    const i64 slot = blockIdx.y, plane = get_plane_size(width, height);
    const u8* pixel = image + 3 * (slot * count + index);
    const int red = pixel[0], green = pixel[1], blue = pixel[2];
    const int brightness = max(max(red, green), blue);
    const float gain = brightness > brightest[slot] / DARK_RATIO ? 1.0f / brightness : 0.0f;
    float* features = pyramid + slot * FEATURES * plane + index;
    features[0] = (red + green + blue) / (3 * 255.0f);
    features[plane] = (red - green) * gain;
    features[2 * plane] = (blue - min(red, green)) * gain;
}

// A thread makes one pixel at a time of feature blockIdx.y in slot blockIdx.z, for the levels from
// `first` to `last`. Each level reads the one before, so a launch for several has one block a
// plane.
extern "C" __global__ void __launch_bounds__(MAP_THREADS)
    build_pyramid(float* pyramid, int width, int height, int first, int last) {
    float* plane =
        pyramid + (i64(blockIdx.z) * FEATURES + blockIdx.y) * get_plane_size(width, height);
    for (int level = first; level <= last; ++level) {
        const Level fine = get_level(width, height, level - 1);
        const Level coarse = get_level(width, height, level);
        const auto read = [&](int x, int y) { return plane[fine.start + y * fine.width + x]; };
        const int start = blockIdx.x * MAP_THREADS + threadIdx.x;
        for (int i = start; i < coarse.width * coarse.height; i += gridDim.x * MAP_THREADS) {
            plane[coarse.start + i] = halve_at(i % coarse.width, i / coarse.width, fine, read);
        }
        __syncthreads();
    }
}

constexpr int GABOR_WIDTH = BLOCK_WIDTH;
constexpr int GABOR_HEIGHT = 16;  // of a tile, which is a block wide
constexpr int GABOR_ROWS = GABOR_HEIGHT + 2 * GABOR_RADIUS;
constexpr int GABOR_COLUMNS = BLOCK_WIDTH + 2 * GABOR_RADIUS;
// The filters' one-dimensional factors: the envelope; the even and odd waves along an axis; and the
// cosine and sine along one axis of a diagonal wave. `_get_gabor_taps` in the NumPy backend derives
// them.
enum Factor { ENVELOPE, EVEN, ODD, COS, SIN, FACTORS };
constexpr float DIAGONAL_MEAN = 0.160129509f;

// Correlates the line through `center`, whose pixels are `step` apart, with one factor.
template <Factor factor>
__device__ __forceinline__ float correlate(const float* center, int step) {
    constexpr float taps[FACTORS][GABOR_RADIUS + 1] = {
        {0.180538897f, 0.164654043f, 0.124904256f, 0.078810722f, 0.041361530f},
        {0.160006463f, 0.083934244f, -0.041998997f, -0.079969039f, -0.041969440f},
        {0.0f, 0.128731714f, 0.121772646f, 0.034194691f, -0.017946095f},
        {0.180538897f, 0.132587842f, 0.037078895f, -0.025783697f, -0.034071561f},
        {0.0f, 0.097628981f, 0.119273756f, 0.074473692f, 0.023450051f},
    };
    constexpr float parity = factor == ODD || factor == SIN ? -1.0f : 1.0f;
    float sum = taps[factor][0] * center[0];
#pragma unroll
    for (int i = 1; i <= GABOR_RADIUS; ++i) {
        sum += taps[factor][i] * (center[i * step] + parity * center[-i * step]);
    }
    return sum;
}

__device__ __forceinline__ float compute_energy(float even, float odd) {
    return sqrtf(even * even + odd * odd);
}

// A block filters one tile of slot blockIdx.y; blockIdx.x counts through the tiles of every level.
// It filters rows into shared memory, and then a thread makes four orientations of a pixel at a
// time.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    filter_orientations(float* pyramid, int width, int height) {
    __shared__ float tile[GABOR_ROWS][GABOR_COLUMNS];
    __shared__ float rows[FACTORS][GABOR_ROWS][BLOCK_WIDTH];
    int tile_index = blockIdx.x, tiles_across;
    Level level;
    for (int number = FINEST_LEVEL;; ++number) {
        level = get_level(width, height, number);
        tiles_across = (level.width + GABOR_WIDTH - 1) / GABOR_WIDTH;
        const int tile_count = tiles_across * ((level.height + GABOR_HEIGHT - 1) / GABOR_HEIGHT);
        if (tile_index < tile_count) break;
        tile_index -= tile_count;
    }
    const int left = tile_index % tiles_across * GABOR_WIDTH;
    const int top = tile_index / tiles_across * GABOR_HEIGHT;
    const i64 plane = get_plane_size(width, height);
    float* intensity = pyramid + blockIdx.y * plane * FEATURES + level.start;

    for (int i = thread_rank(); i < GABOR_ROWS * GABOR_COLUMNS; i += BLOCK_THREADS) {
        const int row = i / GABOR_COLUMNS, column = i % GABOR_COLUMNS;
        const int x = reflect_index(left + column - GABOR_RADIUS, level.width);
        const int y = reflect_index(top + row - GABOR_RADIUS, level.height);
        tile[row][column] = intensity[y * level.width + x];
    }
    __syncthreads();

    const int column = threadIdx.x;
    for (int row = threadIdx.y; row < GABOR_ROWS; row += BLOCK_HEIGHT) {
        const float* center = &tile[row][column + GABOR_RADIUS];
        rows[ENVELOPE][row][column] = correlate<ENVELOPE>(center, 1);
        rows[EVEN][row][column] = correlate<EVEN>(center, 1);
        rows[ODD][row][column] = correlate<ODD>(center, 1);
        rows[COS][row][column] = correlate<COS>(center, 1);
        rows[SIN][row][column] = correlate<SIN>(center, 1);
    }
    __syncthreads();

    for (int row = threadIdx.y; row < GABOR_HEIGHT; row += BLOCK_HEIGHT) {
        if (outside(left + column, top + row, level.width, level.height)) continue;
        const auto at = [&](Factor along_x) { return &rows[along_x][row + GABOR_RADIUS][column]; };
        constexpr int DOWN = BLOCK_WIDTH;
        // By the angle-sum identities, both diagonals come from the same separable filters.
        const float mean = DIAGONAL_MEAN * correlate<ENVELOPE>(at(ENVELOPE), DOWN);
        const float cos_cos = correlate<COS>(at(COS), DOWN) - mean;
        const float sin_sin = correlate<SIN>(at(SIN), DOWN);
        const float sin_cos = correlate<COS>(at(SIN), DOWN);
        const float cos_sin = correlate<SIN>(at(COS), DOWN);
        float* out = intensity + COLOR_FEATURES * plane + (top + row) * level.width + left + column;
        out[0] =
            compute_energy(correlate<ENVELOPE>(at(EVEN), DOWN), correlate<ENVELOPE>(at(ODD), DOWN));
        out[plane] = compute_energy(cos_cos - sin_sin, sin_cos + cos_sin);
        out[2 * plane] =
            compute_energy(correlate<EVEN>(at(ENVELOPE), DOWN), correlate<ODD>(at(ENVELOPE), DOWN));
        out[3 * plane] = compute_energy(cos_cos + sin_sin, sin_cos - cos_sin);
    }
}

constexpr int CONTRAST_WIDTH = 16;  // of a tile of a map
constexpr int CONTRAST_HEIGHT = 8;

// How many pixels, `depth` levels finer, the blur reaches beyond a tile, and spans for all of it.
__device__ constexpr int get_halo(int depth) {
    return 2 * ((1 << depth) - 1);
}

__device__ constexpr int get_span(int size, int depth) {
    return ((size - 1) << depth) + 1 + 2 * get_halo(depth);
}

// A block makes one tile of map blockIdx.y in slot blockIdx.z. It puts the contrast that the tile
// depends on in shared memory and halves it there, a pixel to a thread, so fine maps are never
// stored.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) compute_contrast_maps(
    const float* __restrict__ pyramid, float* __restrict__ maps, int width, int height,
    float noise_floor) {
    __shared__ float even_depths[get_span(CONTRAST_WIDTH, 2) * get_span(CONTRAST_HEIGHT, 2)];
    __shared__ float odd_depths[get_span(CONTRAST_WIDTH, 1) * get_span(CONTRAST_HEIGHT, 1)];
    const int feature = blockIdx.y / LEVEL_PAIR_COUNT, pair = blockIdx.y % LEVEL_PAIR_COUNT;
    const int center_level = FINEST_LEVEL + pair / 2, doublings = 3 + pair % 2;
    const Level center = get_level(width, height, center_level);
    const Level surround = get_level(width, height, center_level + doublings);
    const float* plane =
        pyramid + (i64(blockIdx.z) * FEATURES + feature) * get_plane_size(width, height);
    const int map_width = halve_size(width, MAP_LEVEL), map_height = halve_size(height, MAP_LEVEL);
    const int tiles_across = (map_width + CONTRAST_WIDTH - 1) / CONTRAST_WIDTH;
    const int left = blockIdx.x % tiles_across * CONTRAST_WIDTH;
    const int top = blockIdx.x / tiles_across * CONTRAST_HEIGHT;
    float* map = maps + (i64(blockIdx.z) * gridDim.y + blockIdx.y) * map_width * map_height;

    const auto stored = [&](int depth, int x, int y) -> float& {
        const int row = y - (top << depth) + get_halo(depth);
        const int column = x - (left << depth) + get_halo(depth);
        return (
            depth % 2 ? odd_depths : even_depths)[row * get_span(CONTRAST_WIDTH, depth) + column];
    };
    for (int level = center_level; level <= MAP_LEVEL; ++level) {
        const int depth = MAP_LEVEL - level;
        const int columns = get_span(CONTRAST_WIDTH, depth),
                  rows = get_span(CONTRAST_HEIGHT, depth);
        const Level fine = get_level(width, height, level - 1);
        for (int i = thread_rank(); i < columns * rows; i += BLOCK_THREADS) {
            const int x = (left << depth) - get_halo(depth) + i % columns;
            const int y = (top << depth) - get_halo(depth) + i / columns;
            if (outside(x, y, halve_size(width, level), halve_size(height, level))) continue;
            float value;
            if (level == center_level) {
                const float surround_value = enlarge_at(
                    plane + surround.start, surround.width, surround.height, x, y, doublings);
                value = fabsf(plane[center.start + y * center.width + x] - surround_value);
                value = fmaxf(value - noise_floor, 0.0f);
            } else {
                value = halve_at(x, y, fine, [&](int u, int v) { return stored(depth + 1, u, v); });
            }
            (depth == 0 ? map[y * map_width + x] : stored(depth, x, y)) = value;
        }
        __syncthreads();
    }
}

// The rounded height of the peak at (x, y), or 0 if there is none.
__device__ __forceinline__ int get_peak_height(
    const float* map, int width, int height, int x, int y) {
    const auto rounded = [&](int u, int v) { return int(rintf(map[v * width + u] * PEAK_STEPS)); };
    const int peak_height = rounded(x, y);
    if (peak_height <= MIN_PEAK_HEIGHT) return 0;
    bool is_peak = true;
#pragma unroll
    for (int i = 0; i < 9; ++i) {
        const int u = x + i % 3 - 1, v = y + i / 3 - 1;
        const bool comes_before = i < 4;
        if (inside(u, v, width, height)) is_peak &= peak_height >= rounded(u, v) + comes_before;
    }
    return is_peak ? peak_height : 0;
}

// A block makes the whole of merged map blockIdx.x in slot blockIdx.y, and a thread strides over
// its pixels. Bit n of `bounds` is set if a group starts at map n, or if n is `map_count`.
extern "C" __global__ void __launch_bounds__(MAP_THREADS) merge_maps(
    const float* __restrict__ maps, float* merged, int width, int height, int map_count, u64 bounds,
    bool squared, bool weighted) {
    for (u32 group = 0; group < blockIdx.x; ++group) bounds &= bounds - 1;
    const int first = __ffsll(bounds) - 1, end = __ffsll(bounds & (bounds - 1)) - 1;
    const int size = width * height;
    const float* parts = maps + i64(blockIdx.y) * map_count * size;
    float* map = merged + (i64(blockIdx.y) * gridDim.x + blockIdx.x) * size;

    float highest = 0;
    for (int i = threadIdx.x; i < size; i += MAP_THREADS) {
        float sum = 0;
#pragma unroll 6  // The common group size. Unrolled further, the loop spills registers.
        for (int part = first; part < end; ++part) sum += parts[part * size + i];
        map[i] = sum;
        highest = fmaxf(highest, sum);
    }
    highest = block_max(highest);
    for (int i = threadIdx.x; i < size; i += MAP_THREADS) {
        const float scaled = highest > 0 ? map[i] / highest : 0.0f;
        map[i] = squared ? scaled * scaled : scaled;
    }
    __syncthreads();

    // One reduction serves for both: the number of peaks above bit 40, their total height below.
    constexpr int COUNT_SHIFT = 40;
    u64 peaks = 0;
    for (int i = threadIdx.x; weighted && i < size; i += MAP_THREADS) {
        const int peak = get_peak_height(map, width, height, i % width, i / width);
        if (peak) peaks += (u64(1) << COUNT_SHIFT) + peak;
    }
    peaks = block_sum(peaks);
    const float count = peaks >> COUNT_SHIFT, total = peaks & ((u64(1) << COUNT_SHIFT) - 1);
    const float uniqueness = count > 1 ? 1 - (total / PEAK_STEPS - 1) / count : 1.0f;
    for (int i = threadIdx.x; i < size; i += MAP_THREADS) map[i] *= uniqueness * uniqueness;
}

// A thread writes one pixel of the large map of slot blockIdx.z, and a block one tile.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) enlarge_map(
    const float* __restrict__ small, float* __restrict__ large, int small_width, int small_height,
    int width, int height, int doublings, int top, int left) {
    const int x = blockIdx.x * BLOCK_WIDTH + threadIdx.x;
    const int y = blockIdx.y * BLOCK_HEIGHT + threadIdx.y;
    if (outside(x, y, width, height)) return;
    const i64 slot = blockIdx.z;
    const float* plane = small + slot * small_width * small_height;
    large[(slot * height + y) * width + x] =
        enlarge_at(plane, small_width, small_height, max(x - left, 0), max(y - top, 0), doublings);
}
