// Tiles, resampling and binomial windows, for kernels that give a thread to each pixel. Such a
// kernel runs in blocks of TILE x TILE, and blockIdx.z is the slot.
#pragma once
#include "common.cuh"

constexpr int TILE = 16;
constexpr int TILE_THREADS = TILE * TILE;

__device__ __forceinline__ float2 operator+(float2 a, float2 b) {
    return make_float2(a.x + b.x, a.y + b.y);
}

__device__ __forceinline__ float2 operator-(float2 a, float2 b) {
    return make_float2(a.x - b.x, a.y - b.y);
}

__device__ __forceinline__ float2 operator*(float k, float2 a) {
    return make_float2(k * a.x, k * a.y);
}

__device__ __forceinline__ float4 operator+(float4 a, float4 b) {
    return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

__device__ __forceinline__ float4 operator-(float4 a, float4 b) {
    return make_float4(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w);
}

__device__ __forceinline__ float4 operator*(float k, float4 a) {
    return make_float4(k * a.x, k * a.y, k * a.z, k * a.w);
}

__device__ __forceinline__ float length(float2 a) {
    return sqrtf(a.x * a.x + a.y * a.y);
}

__device__ __forceinline__ float compute_color_distance(float4 a, float4 b) {
    return fabsf(a.x - b.x) + fabsf(a.y - b.y) + fabsf(a.z - b.z);
}

__device__ __forceinline__ float2 point(int x, int y) {
    return make_float2(x, y);
}

// This thread's pixel, and its index in a (slots, height, width) array.
struct Pixel {
    int x, y;
    i64 index;

    __device__ Pixel(int width, int height)
        : x(blockIdx.x * TILE + threadIdx.x),
          y(blockIdx.y * TILE + threadIdx.y),
          index((i64(blockIdx.z) * height + y) * width + x) {
    }
};

// Interpolates `value(column, row)`, which must accept indices one pixel outside the image.
template <typename Value>
__device__ __forceinline__ auto interpolate_bilinear(float2 position, Value value) {
    const float left = floorf(position.x), top = floorf(position.y);
    const int x = int(left), y = int(top);
    const auto a = value(x, y), c = value(x, y + 1);
    const auto upper = a + (position.x - left) * (value(x + 1, y) - a);
    const auto lower = c + (position.x - left) * (value(x + 1, y + 1) - c);
    return upper + (position.y - top) * (lower - upper);
}

// One slot's image, with replicated borders.
template <typename T>
struct Plane {
    const T* values;
    int width, height;

    __device__ T operator()(int x, int y) const {
        return values[i64(clamp(y, 0, height - 1)) * width + clamp(x, 0, width - 1)];
    }

    // Positions farther outside give the same sample, and clamping prevents index overflow.
    __device__ float2 clamp_position(float2 position) const {
        return make_float2(
            clamp(position.x, -1.0f, float(width)), clamp(position.y, -1.0f, float(height)));
    }

    __device__ T sample(float2 position) const {
        return interpolate_bilinear(clamp_position(position), *this);
    }

    // The same for a image that is 0 beyond its borders.
    __device__ T sample_zero_padded(float2 position) const {
        return interpolate_bilinear(clamp_position(position), [&](int x, int y) {
            return inside(x, y, width, height) ? (*this)(x, y) : T{};
        });
    }
};

template <typename T>
__device__ __forceinline__ Plane<T> get_plane(const T* batch, int slot, int width, int height) {
    return {batch + i64(slot) * width * height, width, height};
}

// A pixel's position in the image of half the size.
__device__ __forceinline__ float2 to_half_scale(int x, int y) {
    return make_float2(0.5f * x - 0.25f, 0.5f * y - 0.25f);
}

// A slot has two motions, each a (2, 3) matrix from this canvas to the previous one.
constexpr int FOREGROUND = 0;
constexpr int BACKGROUND = 1;

struct Motion {
    float xx, xy, x, yx, yy, y;

    __device__ float2 operator()(float2 position) const {
        return make_float2(
            xx * position.x + xy * position.y + x, yx * position.x + yy * position.y + y);
    }

    // The same motion on a level whose pixels are `scale` canvas pixels wide.
    __device__ Motion to_level(int scale) const {
        const float center = 0.5f * (scale - 1);
        return {xx, xy, (x + (xx + xy - 1) * center) / scale,
                yx, yy, (y + (yx + yy - 1) * center) / scale};
    }
};

// Planes over a tile and a halo of RADIUS, for a block to keep in shared memory and smooth.
template <int RADIUS, int PLANES = 1>
struct Window {
    static constexpr int SIDE = TILE + 2 * RADIUS;
    float cells[PLANES][SIDE * SIDE];
    float rows[PLANES][SIDE * TILE];

    // Calls `compute(x, y, values)` for each cell's nearest pixel, and gives each thread the
    // binomial means around its own pixel. It contains barriers, and may be called again
    // immediately.
    template <typename Compute>
    __device__ __forceinline__ void smooth(
        int width, int height, float (&means)[PLANES], Compute compute) {
        for (int cell = thread_rank(); cell < SIDE * SIDE; cell += TILE_THREADS) {
            const int x = int(blockIdx.x) * TILE + cell % SIDE - RADIUS;
            const int y = int(blockIdx.y) * TILE + cell / SIDE - RADIUS;
            float values[PLANES];
            compute(clamp(x, 0, width - 1), clamp(y, 0, height - 1), values);
#pragma unroll
            for (int p = 0; p < PLANES; ++p) cells[p][cell] = values[p];
        }
        __syncthreads();
        for (int cell = thread_rank(); cell < SIDE * TILE; cell += TILE_THREADS) {
#pragma unroll
            for (int p = 0; p < PLANES; ++p) {
                rows[p][cell] = mean(cells[p] + cell / TILE * SIDE + cell % TILE, 1);
            }
        }
        __syncthreads();
#pragma unroll
        for (int p = 0; p < PLANES; ++p) means[p] = mean(rows[p] + thread_rank(), TILE);
    }

    // The same for the one plane `value(x, y)`.
    template <typename Value>
    __device__ __forceinline__ float smooth(int width, int height, Value value) {
        float means[1];
        smooth(width, height, means, [&](int x, int y, float* values) { values[0] = value(x, y); });
        return means[0];
    }

    static __device__ __forceinline__ float mean(const float* first, int stride) {
        float total = 0;
        int tap = 1;
#pragma unroll
        for (int k = 0; k <= 2 * RADIUS; ++k) {
            total += tap * first[k * stride];
            tap = tap * (2 * RADIUS - k) / (k + 1);
        }
        return total * (1.0f / (1 << 2 * RADIUS));
    }
};
