// Level sets: distance to an outline, PDE steps, cell activation and region forces.
#include "common.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/levelset.py"

// The square of pixels that a block of the first two kernels writes.
constexpr int PATCH = 32;

constexpr int DISTANCE_ROWS = 16;
constexpr int HALO_ROWS = PATCH + 2 * MAX_DISTANCE;

constexpr int SPAN = PATCH + 2 * MAX_STEPS;
constexpr int EVOLVE_ROWS = 16;
constexpr int ROWS_PER_THREAD = SPAN / EVOLVE_ROWS;

constexpr int CELL_SPAN = CELL_SIZE + 2 * CELL_HALO;
constexpr int CELL_ROWS = CELL_SPAN / ROWS_PER_THREAD;
constexpr int ACTIVATION_ROWS = 8;

constexpr int RUN_THREADS = 256;
constexpr int RUN_PIXELS = 4096;

// A block processes a patch. First a warp takes a row of the halo, packs its outline into three
// words with ballots, and finds each column's distance along that row by counting zero bits. Then a
// thread looks up and down its column for the nearest.
extern "C" __global__ void __launch_bounds__(PATCH* DISTANCE_ROWS) signed_distance(
    const float* __restrict__ plane, float level, float* __restrict__ distance, int width,
    int height) {
    __shared__ u16 squared_along_row[HALO_ROWS][PATCH];
    const auto values = get_plane(plane, blockIdx.z, width, height);
    const int lane = threadIdx.x, x = blockIdx.x * PATCH + lane, top = blockIdx.y * PATCH;
    for (int row = threadIdx.y; row < HALO_ROWS; row += DISTANCE_ROWS) {
        const int y = top + row - MAX_DISTANCE;
        const auto outline_bits = [&](int column) {
            const bool own = values(column, y) > level;
            const bool differs =
                (values(column - 1, y) > level) != own || (values(column + 1, y) > level) != own ||
                (values(column, y - 1) > level) != own || (values(column, y + 1) > level) != own;
            return u64(__ballot_sync(FULL_WARP, differs && inside(column, y, width, height)));
        };
        const u64 before = outline_bits(x - PATCH), middle = outline_bits(x),
                  after = outline_bits(x + PATCH);
        // This column is the lowest bit of the one and the highest of the other. No bit counts 32.
        const u32 rightward = (after << 32 | middle) >> lane,
                  leftward = (middle << 32 | before) >> (lane + 1);
        const int nearest = min(__clz(__brev(rightward)), __clz(leftward));
        squared_along_row[row][lane] = nearest * nearest;
    }
    __syncthreads();
    for (int row = threadIdx.y; row < PATCH; row += DISTANCE_ROWS) {
        if (outside(x, top + row, width, height)) continue;
        int min_squared = MAX_DISTANCE * MAX_DISTANCE;
        for (int dy = 0; dy * dy < min_squared; ++dy) {
            const int above = squared_along_row[row + MAX_DISTANCE - dy][lane];
            const int below = squared_along_row[row + MAX_DISTANCE + dy][lane];
            min_squared = min(min_squared, dy * dy + min(above, below));
        }
        const float size = sqrtf(min_squared) + 0.5f;
        distance[(i64(blockIdx.z) * height + top + row) * width + x] =
            values(x, top + row) > level ? size : -size;
    }
}

struct Rule {
    int steps;
    float time_step, delta_width, flatness, limit;
};

// One of a thread's pixels. It has a downward flux only if it has that neighbor.
struct PixelState {
    float level, force, length_weight;
    bool has_below, is_fixed;
};

// The steps on a square that a block holds. A thread owns ROWS_PER_THREAD adjoining pixels of a
// column in registers, so only what crosses to another thread goes through shared memory.
template <int SIDE>
__device__ __forceinline__ void take_steps(
    PixelState (&states)[ROWS_PER_THREAD], bool has_right, Rule rule) {
    constexpr int LAST = ROWS_PER_THREAD - 1;
    __shared__ float levels[SIDE][SIDE], conductances[SIDE][SIDE], fluxes_across[SIDE][SIDE];
    __shared__ float fluxes_down[SIDE / ROWS_PER_THREAD][SIDE];
    const int column = threadIdx.x, band = threadIdx.y, top = band * ROWS_PER_THREAD;
    const int left = max(column - 1, 0), right = min(column + has_right, SIDE - 1);
    const float inverse_step = 1 / rule.time_step;
    const float level_damping = inverse_step / (rule.delta_width * rule.delta_width);
#pragma unroll 1
    for (int step = 0; step < rule.steps; ++step) {
#pragma unroll
        for (int k = 0; k <= LAST; ++k) levels[top + k][column] = states[k].level;
        __syncthreads();
        float conductance[ROWS_PER_THREAD], across[ROWS_PER_THREAD], down[ROWS_PER_THREAD];
#pragma unroll
        for (int k = 0; k <= LAST; ++k) {
            const PixelState state = states[k];
            const float below = k < LAST ? states[min(k + 1, LAST)].level
                                         : levels[min(top + k + 1, SIDE - 1)][column];
            const float dx = levels[top + k][right] - state.level;
            const float dy = state.has_below ? below - state.level : 0;
            conductance[k] =
                state.length_weight * rsqrtf(dx * dx + dy * dy + rule.flatness * rule.flatness);
            across[k] = conductance[k] * dx, down[k] = conductance[k] * dy;
            conductances[top + k][column] = conductance[k];
            fluxes_across[top + k][column] = across[k];
        }
        fluxes_down[band][column] = down[LAST];
        __syncthreads();
        float flux_above = fluxes_down[max(band - 1, 0)][column];
        float conductance_above = conductances[max(top - 1, 0)][column];
#pragma unroll
        for (int k = 0; k <= LAST; ++k) {
            PixelState& state = states[k];
            const float divergence =
                across[k] - fluxes_across[top + k][left] + down[k] - flux_above;
            const float denominator = inverse_step + level_damping * state.level * state.level +
                                      2 * conductance[k] + conductances[top + k][left] +
                                      conductance_above;
            const float change =
                state.is_fixed ? 0 : __fdividef(state.force + divergence, denominator);
            state.level = clamp(state.level + change, -rule.limit, rule.limit);
            flux_above = down[k], conductance_above = conductance[k];
        }
    }
}

// A block takes all the steps on a patch and its halo. The error at the halo's edge propagates one
// pixel per step, so it never reaches the patch. `edges` may be null.
extern "C" __global__ void __launch_bounds__(SPAN* EVOLVE_ROWS) evolve_level_set(
    const float* __restrict__ phi, const float* __restrict__ force, const float* __restrict__ edges,
    int steps, float mu, float time_step, float delta_width, float flatness, float limit,
    float* __restrict__ evolved, int width, int height) {
    const int column = int(threadIdx.x) - MAX_STEPS, x = int(blockIdx.x) * PATCH + column;
    const int row = int(threadIdx.y) * ROWS_PER_THREAD - MAX_STEPS,
              y = int(blockIdx.y) * PATCH + row;
    const auto index = [&](int k) { return (i64(blockIdx.z) * height + y + k) * width + x; };
    PixelState states[ROWS_PER_THREAD] = {};  // No flux outside the image.
#pragma unroll
    for (int k = 0; k < ROWS_PER_THREAD; ++k) {
        if (outside(x, y + k, width, height)) continue;
        const i64 at = index(k);
        const float length_weight = edges ? mu * edges[at] : mu;
        states[k] = {phi[at], force[at], length_weight, y + k + 1 < height, false};
    }
    take_steps<SPAN>(states, x + 1 < width, {steps, time_step, delta_width, flatness, limit});
#pragma unroll
    for (int k = 0; k < ROWS_PER_THREAD; ++k) {
        if (inside(column, row + k, PATCH, PATCH) && inside(x, y + k, width, height)) {
            evolved[index(k)] = states[k].level;
        }
    }
}

// A thread goes down one column of a cell, and a warp has four cells side by side.
extern "C" __global__ void __launch_bounds__(WARP_SIZE* ACTIVATION_ROWS) activate_cells(
    const float* __restrict__ phi, const float* __restrict__ force, double mu,
    bool* __restrict__ is_active, int width, int height) {
    const auto levels = get_plane(phi, blockIdx.z, width, height);
    const auto forces = get_plane(force, blockIdx.z, width, height);
    const int x = blockIdx.x * WARP_SIZE + threadIdx.x;
    const int top = (blockIdx.y * ACTIVATION_ROWS + threadIdx.y) * CELL_SIZE;
    // The product is in double and rounded once, as in NumPy.
    const float threshold = float(ACTIVATION_FORCE * mu);
    float total = 0, pair_sum_above = 0;
    int is_triggered = 0, foreground_count_above = 0;
#pragma unroll
    for (int row = -1; row < CELL_SIZE; ++row) {
        const int y = top + row;
        const bool is_foreground = levels(x, y) > 0, is_left_foreground = levels(x - 1, y) > 0;
        const float opposing = is_foreground ? -forces(x, y) : forces(x, y);
        const float left_opposing = is_left_foreground ? -forces(x - 1, y) : forces(x - 1, y);
        const float pair_sum = fmaxf(opposing, 0) + fmaxf(left_opposing, 0);
        const int foreground_count = is_foreground + is_left_foreground;
        if (row >= 0 && inside(x, y, width, height)) {
            total += opposing;
            is_triggered |= (foreground_count + foreground_count_above) % 4 != 0 ||
                            pair_sum + pair_sum_above > threshold;
        }
        pair_sum_above = pair_sum, foreground_count_above = foreground_count;
    }
#pragma unroll
    for (int distance = CELL_SIZE / 2; distance > 0; distance /= 2) {
        total += __shfl_xor_sync(FULL_WARP, total, distance);
        is_triggered |= __shfl_xor_sync(FULL_WARP, is_triggered, distance);
    }
    if (x % CELL_SIZE != 0 || outside(x, top, width, height)) return;
    const int columns = (width + CELL_SIZE - 1) / CELL_SIZE,
              rows = (height + CELL_SIZE - 1) / CELL_SIZE;
    is_active[(i64(blockIdx.z) * rows + top / CELL_SIZE) * columns + x / CELL_SIZE] =
        is_triggered || total > 0;
}

// A cell's result: whether it evolved, and where it has unconverged pixels.
enum CellFlag : u32 {
    EVOLVED = 1,
    ANYWHERE = 2,
    AT_TOP = 4,
    AT_BOTTOM = 8,
    AT_LEFT = 16,
    AT_RIGHT = 32
};

__device__ __forceinline__ i64 get_block_cell() {
    return (i64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

// A block is a cell with its halo. Other blocks still read phi, so it writes to `evolved`, and
// commit_cells copies that back.
extern "C" __global__ void __launch_bounds__(CELL_SPAN* CELL_ROWS) evolve_cells(
    const float* __restrict__ phi, const float* __restrict__ force, int steps, float mu,
    float time_step, float delta_width, float flatness, float limit, float horizon,
    const bool* __restrict__ is_active, float* __restrict__ evolved, u8* __restrict__ cell_flags,
    int width, int height) {
    __shared__ u32 flags;
    const bool is_cell_active = is_active[get_block_cell()];
    if (thread_rank() == 0) flags = is_cell_active ? EVOLVED : 0;
    // The whole block takes the same branch, so its barriers are reached by all threads or none.
    if (is_cell_active) {
        const auto levels = get_plane(phi, blockIdx.z, width, height);
        const auto forces = get_plane(force, blockIdx.z, width, height);
        const int column = int(threadIdx.x) - CELL_HALO, x = int(blockIdx.x) * CELL_SIZE + column;
        const int top = int(threadIdx.y) * ROWS_PER_THREAD - CELL_HALO,
                  y = int(blockIdx.y) * CELL_SIZE + top;
        PixelState states[ROWS_PER_THREAD];
#pragma unroll
        for (int k = 0; k < ROWS_PER_THREAD; ++k) {
            const bool is_fixed =
                outside(x, y + k, width, height) ||
                outside(
                    column + CELL_HALO - 1, top + k + CELL_HALO - 1, CELL_SPAN - 2, CELL_SPAN - 2);
            states[k] = {levels(x, y + k), forces(x, y + k), mu, true, is_fixed};
        }
        take_steps<CELL_SPAN>(states, true, {steps, time_step, delta_width, flatness, limit});
#pragma unroll
        for (int k = 0; k < ROWS_PER_THREAD; ++k) {
            const int row = top + k;
            if (outside(column, row, CELL_SIZE, CELL_SIZE) || outside(x, y + k, width, height))
                continue;
            const float before = levels(x, y + k), after = states[k].level;
            evolved[(i64(blockIdx.z) * height + y + k) * width + x] = after;
            if ((before > 0) != (after > 0) || fabsf(after - before) * horizon > fabsf(after)) {
                const u32 ends = (row == 0) * AT_TOP | (row == CELL_SIZE - 1) * AT_BOTTOM;
                const u32 sides = (column == 0) * AT_LEFT | (column == CELL_SIZE - 1) * AT_RIGHT;
                atomicOr(&flags, ANYWHERE | ends | sides);
            }
        }
        __syncthreads();
    }
    if (thread_rank() == 0) cell_flags[get_block_cell()] = flags;
}

// A block is a cell and a thread is a pixel.
extern "C" __global__ void __launch_bounds__(CELL_SIZE* CELL_SIZE) commit_cells(
    const float* __restrict__ evolved, const u8* __restrict__ cell_flags, float* __restrict__ phi,
    bool* __restrict__ is_active, int width, int height) {
    const int columns = gridDim.x, rows = gridDim.y;
    const auto has_flag = [&](int dx, int dy, CellFlag flag) {
        return inside(int(blockIdx.x) + dx, int(blockIdx.y) + dy, columns, rows) &&
               (cell_flags[get_block_cell() + dy * columns + dx] & flag);
    };
    const int x = blockIdx.x * CELL_SIZE + threadIdx.x, y = blockIdx.y * CELL_SIZE + threadIdx.y;
    const i64 at = (i64(blockIdx.z) * height + y) * width + x;
    if (has_flag(0, 0, EVOLVED) && inside(x, y, width, height)) phi[at] = evolved[at];
    if (thread_rank() != 0) return;
    is_active[get_block_cell()] = has_flag(0, 0, ANYWHERE) || has_flag(0, 1, AT_TOP) ||
                                  has_flag(0, -1, AT_BOTTOM) || has_flag(1, 0, AT_LEFT) ||
                                  has_flag(-1, 0, AT_RIGHT);
}

// A block sums a run of pixels of slot blockIdx.y, and adds to the totals once.
extern "C" __global__ void __launch_bounds__(RUN_THREADS) sum_regions(
    const u8* __restrict__ image, const float* __restrict__ phi, i64* __restrict__ sums,
    int channels, i64 pixel_count) {
    int totals[8] = {};
#pragma unroll 4
    for (int i = threadIdx.x; i < RUN_PIXELS; i += RUN_THREADS) {
        const i64 index = i64(blockIdx.x) * RUN_PIXELS + i, at = blockIdx.y * pixel_count + index;
        if (outside(index, pixel_count)) continue;
        const bool is_foreground = phi[at] > 0;
#pragma unroll
        for (int c = 0; c < 4; ++c) {
            const int value = c == 3 ? 1 : c < channels ? image[at * channels + c] : 0;
            totals[c] += is_foreground ? value : 0, totals[4 + c] += is_foreground ? 0 : value;
        }
    }
    block_sums(totals);
    if (threadIdx.x != 0) return;
#pragma unroll
    for (int i = 0; i < 8; ++i)
        atomicAdd(reinterpret_cast<u64*>(sums) + 8 * blockIdx.y + i, u64(totals[i]));
}

// The force is linear in the color. One thread of a block computes the coefficients, in double
// because the two means may be close; then a thread is a pixel.
extern "C" __global__ void __launch_bounds__(TILE_THREADS) compute_region_force(
    const u8* __restrict__ image, const i64* __restrict__ sums, float* __restrict__ force,
    int channels, int width, int height) {
    __shared__ float coefficients[4];
    if (thread_rank() == 0) {
        const i64 *foreground = sums + 8 * blockIdx.z, *background = foreground + 4;
        double differences[3], contrast = 0, middle = 0;
#pragma unroll
        for (int c = 0; c < 3; ++c) {
            const double foreground_mean = double(foreground[c]) / max(foreground[3], i64(1));
            const double background_mean = double(background[c]) / max(background[3], i64(1));
            differences[c] = c < channels ? foreground_mean - background_mean : 0;
            contrast += differences[c] * differences[c],
                middle += differences[c] * (foreground_mean + background_mean) / 2;
        }
        const double scale = contrast > 0 && foreground[3] && background[3] ? 2 / contrast : 0;
#pragma unroll
        for (int c = 0; c < 3; ++c) coefficients[c] = float(scale * differences[c]);
        coefficients[3] = float(-scale * middle);
    }
    __syncthreads();
    const Pixel pixel(width, height);
    if (outside(pixel.x, pixel.y, width, height)) return;
    float total = coefficients[3];
    for (int c = 0; c < channels; ++c) total += coefficients[c] * image[pixel.index * channels + c];
    force[pixel.index] = total;
}
