// K-means in RGB: assigning and accumulating, moving the centers, and both in one launch.
#include "common.cuh"
#include "quads.cuh"
#include "gpuseg/backend/protocol/clustering.py"

constexpr int SUM_FIELDS = 4;  // red, green, blue, count
constexpr int ASSIGN_THREADS = 256;
// Space for a copy of the sums for each lane of a warp, up to 32 clusters.
constexpr int PRIVATE_SUMS = 32 * SUM_FIELDS * WARP_SIZE;

__device__ __forceinline__ void store_labels(u8* labels, i64 first, i64 count, u32 word) {
    if (inside(first + QUAD - 1, count) && is_word_aligned(labels + first)) {
        *reinterpret_cast<u32*>(labels + first) = word;
        return;
    }
#pragma unroll
    for (int i = 0; i < QUAD; ++i) {
        if (inside(first + i, count)) labels[first + i] = get_byte(word, i);
    }
}

// A thread labels four pixels at a time, striding over the image of slot blockIdx.y. A block keeps
// the centers and its own sums in shared memory, and adds those to the global sums once, at the
// end. Neighboring pixels mostly share a cluster, so lanes add to separate copies and do not
// collide. `labels`, `sums`, `active` and `metric` may each be null.
__device__ __forceinline__ void assign_pixels(
    const u8* __restrict__ image, const float* centers, u8* __restrict__ labels, i64* sums,
    const i32* active, const float* __restrict__ metric, i64 pixel_count, int cluster_count) {
    __shared__ float4 weights[MAX_CLUSTERS];
    __shared__ u32 private_sums[PRIVATE_SUMS];
    const i64 slot = blockIdx.y;
    const bool is_active = active == nullptr || active[slot] != 0;
    const int field_count = is_active && sums != nullptr ? cluster_count * SUM_FIELDS : 0;
    int copies = WARP_SIZE;
    while (copies * field_count > PRIVATE_SUMS) copies /= 2;
    const int copy_index = threadIdx.x % copies;

    for (int k = threadIdx.x; k < cluster_count; k += ASSIGN_THREADS) {
        // |p - c|^2 minus |p|^2, which is the same for every center, is weights . (p, 1).
        const float* center = centers + 3 * (slot * cluster_count + k);
        const float r = center[0], g = center[1], b = center[2];
        float projected[3] = {r, g, b};
        if (metric) {
#pragma unroll
            for (int c = 0; c < 3; ++c) {
                const float* row = metric + 9 * slot + 3 * c;
                projected[c] = row[0] * r + row[1] * g + row[2] * b;
            }
        }
        weights[k] = make_float4(
            -2 * projected[0], -2 * projected[1], -2 * projected[2],
            r * projected[0] + g * projected[1] + b * projected[2]);
    }
    for (int i = threadIdx.x; i < field_count * copies; i += ASSIGN_THREADS) private_sums[i] = 0;
    __syncthreads();

    const i64 end = is_active ? pixel_count : 0;
    const i64 stride = i64(gridDim.x) * ASSIGN_THREADS * QUAD;
    const i64 start = (i64(blockIdx.x) * ASSIGN_THREADS + threadIdx.x) * QUAD;
    for (i64 first = start; first < end; first += stride) {
        const Quad quad = load_quad(image + 3 * slot * pixel_count, first, pixel_count);
        float r[QUAD], g[QUAD], b[QUAD], min_score[QUAD];
        u32 nearest[QUAD];
#pragma unroll
        for (int i = 0; i < QUAD; ++i) {
            r[i] = quad.channel(i, 0), g[i] = quad.channel(i, 1), b[i] = quad.channel(i, 2);
            min_score[i] = 3e38f, nearest[i] = 0;
        }
        for (int k = 0; k < cluster_count; ++k) {
            const float4 w = weights[k];
#pragma unroll
            for (int i = 0; i < QUAD; ++i) {
                const float score = fmaf(w.z, b[i], fmaf(w.y, g[i], fmaf(w.x, r[i], w.w)));
                if (score < min_score[i]) min_score[i] = score, nearest[i] = k;
            }
        }
        u32 label_word = 0;
#pragma unroll
        for (int i = 0; i < QUAD; ++i) {
            label_word |= nearest[i] << (8 * i);
            if (sums == nullptr || outside(first + i, pixel_count)) continue;
            u32* cluster_sums = private_sums + nearest[i] * SUM_FIELDS * copies + copy_index;
#pragma unroll
            for (int c = 0; c < 3; ++c) atomicAdd(cluster_sums + c * copies, quad.channel(i, c));
            atomicAdd(cluster_sums + 3 * copies, 1u);
        }
        if (labels) store_labels(labels + slot * pixel_count, first, pixel_count, label_word);
    }
    __syncthreads();

    for (int field = threadIdx.x; field < field_count; field += ASSIGN_THREADS) {
        u64 total = 0;
        // Each thread starts at a different copy, so that a warp reads from different banks.
        for (int i = 0; i < copies; ++i) {
            total += private_sums[field * copies + ((field + i) & (copies - 1))];
        }
        if (total) atomicAdd(reinterpret_cast<u64*>(sums) + slot * field_count + field, total);
    }
}

// A block moves the centers of a slot, and a thread is a cluster. `moved` may be null.
__device__ __forceinline__ void move_centers(
    i64* sums, float* centers, i32* moved, i64 slot, int cluster_count, float tolerance) {
    float squared_shift = 0;
    if (inside(threadIdx.x, cluster_count)) {
        const i64 cluster = slot * cluster_count + threadIdx.x;
        // An exchange clears a sum, and sees what other blocks of this launch have added.
        u64* sum = reinterpret_cast<u64*>(sums) + SUM_FIELDS * cluster;
        u64 totals[SUM_FIELDS];
#pragma unroll
        for (int c = 0; c < SUM_FIELDS; ++c) totals[c] = atomicExch(sum + c, u64(0));
        float* center = centers + 3 * cluster;
#pragma unroll
        for (int c = 0; c < 3; ++c) {
            // In double, because the sums exceed the exact integer range of float.
            const float mean = totals[3] ? float(double(totals[c]) / double(totals[3])) : center[c];
            squared_shift += (mean - center[c]) * (mean - center[c]);
            center[c] = mean;
        }
    }
    const int moved_count = block_sum(int(squared_shift > tolerance * tolerance));
    if (moved && threadIdx.x == 0) moved[slot] = moved_count > 0;
}

// See assign_pixels.
extern "C" __global__ void __launch_bounds__(ASSIGN_THREADS) assign_clusters(
    const u8* __restrict__ image, const float* __restrict__ centers, u8* __restrict__ labels,
    i64* __restrict__ sums, const i32* __restrict__ active, const float* __restrict__ metric,
    i64 pixel_count, int cluster_count) {
    assign_pixels(image, centers, labels, sums, active, metric, pixel_count, cluster_count);
}

// A block is a slot.
extern "C" __global__ void __launch_bounds__(MAX_CLUSTERS) update_centers(
    i64* __restrict__ sums, float* __restrict__ centers, i32* __restrict__ moved, int cluster_count,
    float tolerance) {
    move_centers(sums, centers, moved, blockIdx.x, cluster_count, tolerance);
}

// A whole iteration on one image: every block assigns, and the last to finish moves the centers.
// `finished` counts the blocks, and is 0 before and after.
extern "C" __global__ void __launch_bounds__(ASSIGN_THREADS) iterate_clusters(
    const u8* __restrict__ image, float* centers, i64* sums, i32* moving,
    const float* __restrict__ metric, i32* finished, i64 pixel_count, int cluster_count,
    float tolerance) {
    static_assert(ASSIGN_THREADS >= MAX_CLUSTERS, "a thread moves one center");
    assign_pixels(image, centers, nullptr, sums, moving, metric, pixel_count, cluster_count);
    __threadfence();
    __syncthreads();
    const bool is_last = threadIdx.x == 0 && atomicAdd(finished, 1) == int(gridDim.x) - 1;
    if (__syncthreads_or(is_last)) {
        __threadfence();
        move_centers(sums, centers, moving, 0, cluster_count, tolerance);
        if (is_last) *finished = 0;
    }
}
