// Dense optical flow, one level at a time, and the affine motions of foreground and background.
#include "common.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/flow.py"

constexpr int SHIFT_COUNT = 5;
constexpr int SEARCH_SIDE = 2 * SEARCH_RADIUS + 1;

constexpr int FIT_THREADS = 256;

// A thread averages four pixels. `width` and `height` are those of `result`.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) halve_colors(
    const float4* __restrict__ color, float4* __restrict__ result, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float4* upper = color + 4 * pixel.index - 2 * pixel.x;
    const float4* lower = upper + 2 * width;
    result[pixel.index] = 0.25f * ((upper[0] + upper[1]) + (lower[0] + lower[1]));
}

// The flow fields that `match_flow` chooses from, each as a pixel's previous position.
struct Candidates {
    Plane<float2> coarse;
    Motion foreground, background;

    __device__ int count() const {
        return coarse.values ? SHIFT_COUNT + 2 : SEARCH_SIDE * SEARCH_SIDE + 1;
    }

    __device__ float2 origin(int k, int x, int y) const {
        if (coarse.values) {
            if (k < SHIFT_COUNT) {
                const int from_x =
                    clamp(x + CANDIDATE_SHIFT * ((k == 1) - (k == 2)), 0, 2 * coarse.width - 1);
                const int from_y =
                    clamp(y + CANDIDATE_SHIFT * ((k == 3) - (k == 4)), 0, 2 * coarse.height - 1);
                return point(x, y) + 2 * coarse.sample(to_half_scale(from_x, from_y));
            }
            k -= SHIFT_COUNT;
        }
        if (k < 2) return k == FOREGROUND ? foreground(point(x, y)) : background(point(x, y));
        // Row by row through the square, except its center, which is the foreground's motion.
        const int cell = k - 2 + (k - 2 >= SEARCH_SIDE * SEARCH_SIDE / 2);
        return foreground(point(x, y)) +
               point(cell % SEARCH_SIDE - SEARCH_RADIUS, cell / SEARCH_SIDE - SEARCH_RADIUS);
    }
};

// A block smooths each candidate's cost over a tile in shared memory; a thread keeps a pixel's
// best.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) match_flow(
    const float4* __restrict__ color, const float4* __restrict__ previous,
    const Motion* __restrict__ motions, int scale, const float2* __restrict__ coarse,
    float2* __restrict__ flow, int width, int height) {
    __shared__ Window<WINDOW_RADIUS> window;
    const int slot = blockIdx.z;
    const auto current = get_plane(color, slot, width, height),
               last = get_plane(previous, slot, width, height);
    const Candidates candidates = {
        get_plane(coarse, coarse ? slot : 0, width / 2, height / 2),
        motions[2 * slot + FOREGROUND].to_level(scale),
        motions[2 * slot + BACKGROUND].to_level(scale),
    };
    float min_cost = 0;
    int best = 0;
    for (int k = 0; k < candidates.count(); ++k) {
        const float cost = window.smooth(width, height, [&](int x, int y) {
            return fminf(
                compute_color_distance(current(x, y), last.sample(candidates.origin(k, x, y))),
                MAX_COST);
        });
        if (k == 0) min_cost = cost - FIRST_CANDIDATE_BIAS;
        if (cost < min_cost) min_cost = cost, best = k;
    }
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    flow[pixel.index] = candidates.origin(best, pixel.x, pixel.y) - point(pixel.x, pixel.y);
}

// A block smooths a tile's normal equations in shared memory; a thread solves one pixel's.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) refine_flow(
    const float4* __restrict__ color, const float4* __restrict__ previous,
    const float2* __restrict__ flow, float2* __restrict__ refined, int width, int height) {
    __shared__ Window<WINDOW_RADIUS, 5> window;
    const int slot = blockIdx.z;
    const auto current = get_plane(color, slot, width, height),
               last = get_plane(previous, slot, width, height);
    const auto field = get_plane(flow, slot, width, height);
    float means[5];
    window.smooth(width, height, means, [&](int x, int y, float* terms) {
        const float dx = 0.5f * (current(x + 1, y).x - current(x - 1, y).x);
        const float dy = 0.5f * (current(x, y + 1).x - current(x, y - 1).x);
        const float2 start = field(x, y);
        const float change = current(x, y).x - last.sample(point(x, y) + start).x;
        const float target = change + dx * start.x + dy * start.y;
        terms[0] = dx * dx, terms[1] = dx * dy, terms[2] = dy * dy;
        terms[3] = dx * target + FLAT_GRADIENT * start.x;
        terms[4] = dy * target + FLAT_GRADIENT * start.y;
    });
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const float xx = means[0] + FLAT_GRADIENT, xy = means[1], yy = means[2] + FLAT_GRADIENT;
    const float2 scaled = make_float2(yy * means[3] - xy * means[4], xx * means[4] - xy * means[3]);
    refined[pixel.index] = 1 / (xx * yy - xy * xy) * scaled;
}

// The sums of a weighted least-squares fit of (u, v) to (x, y, 1).
struct NormalEquations {
    static constexpr int SIZE = 12;
    float sums[SIZE];  // xx, xy, x, yy, y, 1; then ux, uy, u; then vx, vy, v

    __device__ void add(float2 at, float2 target, float weight) {
        const float x = weight * at.x, y = weight * at.y;
        sums[0] += x * at.x, sums[1] += x * at.y, sums[2] += x;
        sums[3] += y * at.y, sums[4] += y, sums[5] += weight;
        sums[6] += x * target.x, sums[7] += y * target.x, sums[8] += weight * target.x;
        sums[9] += x * target.y, sums[10] += y * target.y, sums[11] += weight * target.y;
    }

    // By the adjugate, and in double, since a small foreground makes the matrix nearly singular.
    __device__ Motion solve(float relative_ridge) const {
        const double ridge = relative_ridge * sums[5] + MIN_RIDGE;
        const double a = sums[0] + ridge, b = sums[1], c = sums[2];
        const double d = sums[3] + ridge, e = sums[4], f = sums[5] + MIN_RIDGE;
        const double A = d * f - e * e, B = c * e - b * f, C = b * e - c * d;
        const double D = a * f - c * c, E = b * c - a * e, F = a * d - b * b;
        const double scale = 1 / (a * A + b * B + c * C);
        const auto row = [&](double p, double q, double r, int first) {
            return float(scale * (p * sums[first] + q * sums[first + 1] + r * sums[first + 2]));
        };
        return {row(A, B, C, 6), row(B, D, E, 6), row(C, E, F, 6),
                row(A, B, C, 9), row(B, D, E, 9), row(C, E, F, 9)};
    }
};

// A block fits layer blockIdx.x of slot blockIdx.y, through all its rounds. Threads stride over the
// flow vectors, and their sums are added in a fixed order.
extern "C" __global__ void __launch_bounds__(FIT_THREADS) fit_motions(
    const float2* __restrict__ flow, const float* __restrict__ foreground,
    const float* __restrict__ flow_confidence, Motion* motions, float* __restrict__ relative_speed,
    int width, int height) {
    const int layer = blockIdx.x, slot = blockIdx.y;
    const auto field = get_plane(flow, slot, width, height);
    const auto coverage = get_plane(foreground, slot, 2 * width, 2 * height);
    const auto confidences = get_plane(flow_confidence, slot, 2 * width, 2 * height);
    const int columns = (width + 1) / 2, count = columns * ((height + 1) / 2);
    const Motion start = motions[2 * slot + layer];
    // Calls `visit` with each vector's position scaled to [-1, 1], its offset from `start`, its
    // foreground fraction and its flow confidence.
    const auto for_each_vector = [&](auto visit) {
        for (int i = threadIdx.x; i < count; i += FIT_THREADS) {
            const int x = i % columns * 2, y = i / columns * 2;
            const float2 at = make_float2(2 * x + 0.5f, 2 * y + 0.5f);
            visit(
                make_float2(at.x / width - 1, at.y / height - 1), at + 2 * field(x, y) - start(at),
                coverage(2 * x, 2 * y), confidences(2 * x, 2 * y));
        }
    };

    Motion change = {};
    for (int round = 0; round < FIT_ROUNDS; ++round) {
        // One over the square of the outlier scale: none at first, then 4, 2 and 1 pixels.
        const float inverse_scale = round ? (1 << 2 * round) / float(1 << 2 * (FIT_ROUNDS - 1)) : 0;
        NormalEquations normal = {};
        for_each_vector([&](float2 at, float2 target, float fraction, float confidence) {
            const float2 error = target - change(at);
            const float penalty = 1 + inverse_scale * (error.x * error.x + error.y * error.y);
            const float prior =
                (layer == FOREGROUND ? fraction : 1 - fraction) * (confidence + MIN_FIT_WEIGHT);
            normal.add(at, target, prior / (penalty * penalty));
        });
        block_sums(normal.sums);
        change = normal.solve(layer == FOREGROUND ? FOREGROUND_RIDGE : BACKGROUND_RIDGE);
    }

    float totals[2] = {};
    for_each_vector([&](float2 at, float2 target, float fraction, float) {
        totals[0] += fraction * length(target - change(at)), totals[1] += fraction;
    });
    block_sums(totals);
    if (threadIdx.x != 0) return;
    if (layer == BACKGROUND) relative_speed[slot] = totals[0] / (totals[1] + 1);
    motions[2 * slot + layer] = {
        start.xx + change.xx / width,
        start.xy + change.xy / height,
        start.x + change.x - change.xx - change.xy,
        start.yx + change.yx / width,
        start.yy + change.yy / height,
        start.y + change.y - change.yx - change.yy,
    };
}
