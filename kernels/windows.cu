// Measuring each slot's mask, and advancing its window. A window is (x, y, width, height).
#include "common.cuh"
#include "extents.cuh"
#include "planes.cuh"
#include "gpuseg/backend/protocol/windows.py"

constexpr int MASK_THREADS = 512;

// A block measures one slot's mask. Threads stride over it, and warps merge in shared memory.
extern "C" __global__ void __launch_bounds__(MASK_THREADS) measure_masks(
    const float* __restrict__ plane, float level, Extent* __restrict__ extents, int width,
    int height) {
    __shared__ Extent total;
    if (threadIdx.x == 0) total = Extent::none();
    __syncthreads();
    const float* values = plane + i64(blockIdx.x) * width * height;
    Extent own = Extent::none();
    for (int i = threadIdx.x; i < width * height; i += MASK_THREADS) {
        if (values[i] > level) own.include(i % width, i / width);
    }
    own.add_warp_to(&total);
    __syncthreads();
    if (threadIdx.x == 0) extents[blockIdx.x] = total;
}

// A block scores one slot's mask. Threads stride over it, and their sums are added in a fixed
// order.
extern "C" __global__ void __launch_bounds__(MASK_THREADS) estimate_iou(
    const float* __restrict__ phi, const float* __restrict__ evidence,
    float* __restrict__ expected_iou, int pixel_count) {
    float sums[2] = {};  // intersection and union
    for (int i = threadIdx.x; i < pixel_count; i += MASK_THREADS) {
        const i64 at = i64(blockIdx.x) * pixel_count + i;
        const float probability = __saturatef(0.125f * evidence[at] + 0.5f);
        sums[0] += phi[at] > 0 ? probability : 0, sums[1] += phi[at] > 0 ? 1 : probability;
    }
    block_sums(sums);
    if (threadIdx.x == 0) expected_iou[blockIdx.x] = sums[0] / fmaxf(sums[1], 1);
}

// A 2-D affine map, in double: frame coordinates are large, and windows are rounded from them.
struct Affine {
    double xx, xy, x, yx, yy, y;

    static __device__ Affine shift(double x, double y) {
        return {1, 0, x, 0, 1, y};
    }

    // From a canvas pixel's index to its center's position in the frame.
    static __device__ Affine to_frame(int4 window, int canvas_width, int canvas_height) {
        const double size_x = double(window.z) / canvas_width,
                     size_y = double(window.w) / canvas_height;
        return {size_x, 0, window.x + size_x / 2, 0, size_y, window.y + size_y / 2};
    }

    // Only for a map that has no rotation or shear.
    __device__ Affine inverse() const {
        return {1 / xx, 0, -x / xx, 0, 1 / yy, -y / yy};
    }

    __device__ Affine operator*(const Affine& b) const {
        return {xx * b.xx + xy * b.yx, xx * b.xy + xy * b.yy, xx * b.x + xy * b.y + x,
                yx * b.xx + yy * b.yx, yx * b.xy + yy * b.yy, yx * b.x + yy * b.y + y};
    }

    __device__ Affine reject_outlier(int longest_side) const {
        const double change = fmax(fmax(fabs(xx - 1), fabs(yy - 1)), fmax(fabs(xy), fabs(yx)));
        return change <= MAX_LINEAR_CHANGE && fmax(fabs(x), fabs(y)) <= longest_side ? *this
                                                                                     : shift(0, 0);
    }

    __device__ Motion motion() const {
        return {float(xx), float(xy), float(x), float(yx), float(yy), float(y)};
    }
};

// A thread advances one slot's window.
extern "C" __global__ void __launch_bounds__(WARP_SIZE) advance_windows(
    const Extent* __restrict__ extents, const Extent* __restrict__ shape_extents,
    const float* __restrict__ relative_speed, const i32* __restrict__ is_following, int slots,
    int canvas_height, int canvas_width, const int2* __restrict__ frame_shapes, double margin,
    double min_side, double growth, double shrinkage, double lead, double area_rate,
    float speed_rate, int4* __restrict__ windows, int4* __restrict__ last_windows,
    Motion* __restrict__ motions, float* __restrict__ mean_area, float* __restrict__ area_deficit,
    float* __restrict__ mean_speed) {
    const int slot = blockIdx.x * WARP_SIZE + threadIdx.x;
    if (outside(slot, slots)) return;
    if (!is_following[slot]) {
        windows[slot] = last_windows[slot];
        motions[2 * slot + FOREGROUND] = motions[2 * slot + BACKGROUND] =
            Affine::shift(0, 0).motion();
        return;
    }
    const int height = frame_shapes[slot].x, width = frame_shapes[slot].y;
    int4 window = windows[slot];
    const Affine to_frame = Affine::to_frame(window, canvas_width, canvas_height);
    const Affine to_canvas = to_frame.inverse();
    const Affine last_to_frame = Affine::to_frame(last_windows[slot], canvas_width, canvas_height);
    const auto in_frame = [&](Motion m) {
        return (last_to_frame * Affine{m.xx, m.xy, m.x, m.yx, m.yy, m.y} * to_canvas)
            .reject_outlier(max(width, height));
    };
    const Affine foreground = in_frame(motions[2 * slot + FOREGROUND]),
                 background = in_frame(motions[2 * slot + BACKGROUND]);
    last_windows[slot] = window;

    const Extent mask = extents[slot], shape = shape_extents[slot];
    const double zoomed =
        mean_area[slot] / (foreground.xx * foreground.yy - foreground.xy * foreground.yx);
    const double expected = fmin(fmax(zoomed, 1.0), double(width) * height);
    const double excess = log((mask.area * to_frame.xx * to_frame.yy + 1) / expected);
    area_deficit[slot] = __saturatef(float(-excess));

    mean_area[slot] = float(expected * exp(area_rate * excess));
    mean_speed[slot] += speed_rate * (relative_speed[slot] - mean_speed[slot]);
    const double left = min(mask.left, shape.left) * to_frame.xx,
                 top = min(mask.top, shape.top) * to_frame.yy;
    const double size_x = max(mask.right, shape.right) * to_frame.xx - left;
    const double size_y = max(mask.bottom, shape.bottom) * to_frame.yy - top;
    const double x = window.x + left + size_x / 2, y = window.y + top + size_y / 2;
    const Affine origin = foreground * Affine::shift(x, y);
    const Affine translation = Affine::shift(origin.x - x, origin.y - y);

    const double padding = 2 * margin * sqrt(size_x * size_y) + WINDOW_PADDING;
    const double min_length = fmax((fmax(size_x, size_y) + padding) / MAX_ASPECT, min_side);
    const auto place_interval = [&](double center, double extent, int& start, int& side,
                                    int limit) {
        const double target = fmax(extent + padding, min_length);
        const double smoothed =
            side * exp(log(target / side) * (target > side ? growth : shrinkage));
        side = int(fmin(rint(smoothed), double(limit)));
        start = int(fmin(fmax(rint(center - side / 2.0), 0.0), double(limit - side)));
    };
    place_interval(x - lead * translation.x, size_x, window.x, window.z, width);
    place_interval(y - lead * translation.y, size_y, window.y, window.w, height);
    windows[slot] = window;
    const Affine next_to_frame = Affine::to_frame(window, canvas_width, canvas_height);
    motions[2 * slot + FOREGROUND] = (to_canvas * translation * next_to_frame).motion();
    motions[2 * slot + BACKGROUND] = (to_canvas * background * next_to_frame).motion();
}
