// Cues that keep an object connected, and separate from other objects.
#include "common.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/cohesion.py"

constexpr int THREADS = 512;

constexpr int CELL_COUNT = COMPONENT_CELLS * COMPONENT_CELLS;
constexpr int NO_COMPONENT = CELL_COUNT;
// Sums over a component are fixed-point integers, so that their order does not matter.
constexpr float FIXED_POINT_SCALE = 1024;

// A block is a slot. Threads stride over its flow, and their sums are added in a fixed order.
extern "C" __global__ void __launch_bounds__(THREADS) measure_rigidity(
    const float2* __restrict__ flow, const float* __restrict__ foreground,
    const Motion* __restrict__ motions, float rate, float half_deformation, float deformable_rate,
    float rigid_rate, float* __restrict__ deformation, float* __restrict__ rigidity,
    float* __restrict__ shape_rates, int width, int height) {
    const int slot = blockIdx.x;
    const auto field = get_plane(flow, slot, width, height);
    const auto coverage = get_plane(foreground, slot, 2 * width, 2 * height);
    const Motion fitted = motions[2 * slot + FOREGROUND].to_level(2);
    float sums[2] = {};  // error and area
    for (int i = threadIdx.x; i < width * height; i += THREADS) {
        const int x = i % width, y = i / width;
        const float error = 2 * length(point(x, y) + field(x, y) - fitted(point(x, y)));
        sums[0] += fminf(error, MAX_DEFORMATION) * coverage(2 * x, 2 * y),
            sums[1] += coverage(2 * x, 2 * y);
    }
    block_sums(sums);
    if (threadIdx.x != 0) return;
    const float relative =
        (deformation[slot] += rate * (sums[0] / (sums[1] + 1) - deformation[slot])) /
        half_deformation;
    rigidity[slot] = 1 / (1 + relative * relative * relative * relative);
    shape_rates[slot] = deformable_rate + rigidity[slot] * (rigid_rate - deformable_rate);
}

// The mean of this thread's cell of a square image.
template <typename T>
__device__ __forceinline__ T compute_cell_mean(Plane<T> image) {
    const int scale = image.width / COMPONENT_CELLS;
    T total = {};
    for (int i = 0; i < scale * scale; ++i) {
        total = total + image(threadIdx.x * scale + i % scale, threadIdx.y * scale + i / scale);
    }
    return 1.0f / (scale * scale) * total;
}

// A block is a slot and a thread is a cell. A component is labeled with its first cell's index:
// each cell takes the minimum of its neighbors' labels, and then that cell's label, until none
// changes.
extern "C" __global__ void __launch_bounds__(CELL_COUNT) score_outliers(
    const float2* __restrict__ flow, const float* __restrict__ foreground, float* outlier_scores,
    float* __restrict__ outlier_weights, int side) {
    __shared__ int components[CELL_COUNT], areas[CELL_COUNT], sums_x[CELL_COUNT],
        sums_y[CELL_COUNT];
    __shared__ int largest;
    const int slot = blockIdx.x, x = threadIdx.x, y = threadIdx.y, cell = thread_rank();
    const float cell_coverage = compute_cell_mean(get_plane(foreground, slot, side, side));
    const float2 cell_flow = 2 * compute_cell_mean(get_plane(flow, slot, side / 2, side / 2));
    const float warped_score =
        get_plane<float>(outlier_scores, slot, COMPONENT_CELLS, COMPONENT_CELLS)
            .sample(point(x, y) + float(COMPONENT_CELLS) / side * cell_flow);
    const Plane<int> grid = {components, COMPONENT_CELLS, COMPONENT_CELLS};
    areas[cell] = sums_x[cell] = sums_y[cell] = 0;
    if (cell == 0) largest = 0;

    int component = cell_coverage > MIN_CELL_COVERAGE ? cell : NO_COMPONENT, previous;
    do {
        components[cell] = previous = component;
        __syncthreads();
        for (int k = 0; k < 9 && previous != NO_COMPONENT; ++k)
            component = min(component, grid(x + k % 3 - 1, y + k / 3 - 1));
        if (component != NO_COMPONENT) component = components[component];
    } while (__syncthreads_or(component != previous));

    if (component != NO_COMPONENT) {
        atomicAdd(areas + component, __float2int_rn(FIXED_POINT_SCALE * cell_coverage));
        atomicAdd(
            sums_x + component, __float2int_rn(FIXED_POINT_SCALE * cell_coverage * cell_flow.x));
        atomicAdd(
            sums_y + component, __float2int_rn(FIXED_POINT_SCALE * cell_coverage * cell_flow.y));
    }
    __syncthreads();
    // The area is in the high bits, so this finds the largest component; ties go to the first.
    if (component == cell) atomicMax(&largest, areas[cell] * CELL_COUNT + CELL_COUNT - 1 - cell);
    __syncthreads();

    const auto mean = [&](int index) {
        return 1.0f / areas[index] * make_float2(sums_x[index], sums_y[index]);
    };
    float divergence = 0;
    for (int k = 0; k < 9; ++k) {
        const int neighbor = grid(x + k % 3 - 1, y + k / 3 - 1);
        if (neighbor == NO_COMPONENT) continue;
        const float difference =
            length(mean(neighbor) - mean(CELL_COUNT - 1 - largest % CELL_COUNT));
        divergence = fmaxf(
            divergence,
            __saturatef((difference - MIN_DIVERGENCE) / (MAX_DIVERGENCE - MIN_DIVERGENCE)));
    }
    const float score = outlier_scores[slot * CELL_COUNT + cell] =
        warped_score + OUTLIER_RATE * (divergence - warped_score);
    outlier_weights[slot * CELL_COUNT + cell] =
        divergence > 0 ? __saturatef(score / OUTLIER_THRESHOLD - 1) : 0;
}

// A thread updates one pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) add_cohesion_evidence(
    const float* __restrict__ shape, const float* __restrict__ rigidity,
    const float* __restrict__ outlier_weights, const float* __restrict__ outlier_costs,
    float inside_weight, float outside_weight, float* __restrict__ evidence, int width,
    int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const int slot = blockIdx.z;
    const float mean_shape = shape[pixel.index];
    const float outlier_weight = get_plane(outlier_weights, slot, COMPONENT_CELLS, COMPONENT_CELLS)(
        pixel.x * COMPONENT_CELLS / width, pixel.y * COMPONENT_CELLS / height);
    evidence[pixel.index] += rigidity[slot] * (inside_weight * mean_shape -
                                               outside_weight * __saturatef(1 - 4 * mean_shape)) -
                             outlier_costs[slot] * outlier_weight;
}

// A thread looks up one pixel in the other slots whose windows overlap its own.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) add_other_object_evidence(
    const float* __restrict__ foreground, const i32* __restrict__ videos,
    const int4* __restrict__ windows, const i32* __restrict__ is_searching, float cost,
    float* __restrict__ evidence, int width, int height) {
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    const int4 own = windows[blockIdx.z];
    float highest = foreground[pixel.index];
    for (int other_slot = 0; other_slot < int(gridDim.z); ++other_slot) {
        if (videos[other_slot] != videos[blockIdx.z]) continue;
        const int4 other = windows[other_slot];
        const bool overlaps = other.x < own.x + own.z && own.x < other.x + other.z &&
                              other.y < own.y + own.w && own.y < other.y + other.w;
        if (other_slot == int(blockIdx.z) || is_searching[other_slot] || !overlaps) continue;
        const auto coverage = get_plane(foreground, other_slot, width, height);
        const float2 at = make_float2(
            ((pixel.x + 0.5f) * own.z + (own.x - other.x) * width) / other.z - 0.5f,
            ((pixel.y + 0.5f) * own.w + (own.y - other.y) * height) / other.w - 0.5f);
        highest = fmaxf(highest, coverage.sample_zero_padded(at));
    }
    evidence[pixel.index] -= cost * (highest - foreground[pixel.index]);
}
