// The interface of scheduler.cpp, for kernels that are compiled for the host.
#pragma once

struct uint3 {
    unsigned x, y, z;
};
using dim3 = uint3;

#pragma GCC visibility push(hidden)

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator {

// Mirrored by `_Launch` in library.py.
struct Launch {
    dim3 grid, block;
    unsigned seed;  // chooses the order of blocks and threads
    bool remove_barriers, remove_bounds_checks;
    bool reached_barrier, reached_bounds_check;  // set by the run
};
extern Launch launch;

// Runs `thread_body` for every thread of the grid. Returns null, or an error message.
const char* run_grid(Launch* requested, void (*thread_body)());

[[noreturn]] void fail_launch(const char* message);

// Synchronizes the block, and returns the number of threads whose `predicate` is true.
int wait_at_barrier(int line, bool predicate);

// The operands of a warp's collective operation, indexed by lane.
struct Exchange {
    unsigned lanes;  // bit mask of the participating lanes
    const unsigned long long* values;
};
// Waits for the lanes in `mask`. They must all pass the same `operation`.
Exchange exchange_operands(char operation, unsigned mask, unsigned long long value);
int get_lane();

// Follows each __shared__ declaration, so that the variable is poisoned for every block.
struct SharedVariable {
    SharedVariable(const volatile void* address, unsigned long size);
    unsigned char* bytes;
    unsigned long size;
    SharedVariable* next;
};

// A NaN as a float, and far out of range as an index.
constexpr unsigned long long POISON = 0x7ffda5a57ffda5a5;

// Wraps the comparison in common.cuh's `inside`.
inline bool check_bounds(bool is_inside) {
    launch.reached_bounds_check = true;
    return is_inside || launch.remove_bounds_checks;
}

// Calls a kernel with an array of argument pointers, as cuLaunchKernel does.
template <typename... Parameters>
struct Call {
    static inline void (*kernel)(Parameters...);
    static inline void** arguments;

    template <int... Index>
    static void thread_body() {
        if constexpr (sizeof...(Index) == sizeof...(Parameters)) {
            kernel(*static_cast<Parameters*>(arguments[Index])...);
        } else {
            thread_body<Index..., sizeof...(Index)>();
        }
    }
};

template <typename... Parameters>
const char* run_kernel(
    void (*kernel)(Parameters...), Launch* requested, void** arguments, const int* sizes,
    int count) {
    if (count != sizeof...(Parameters))
        return "the argument count differs from the parameter count";
    int index = 0;
    if (((sizes[index++] != sizeof(Parameters)) || ...))
        return "an argument differs in size from its parameter";
    Call<Parameters...>::kernel = kernel;
    Call<Parameters...>::arguments = arguments;
    return run_grid(requested, Call<Parameters...>::template thread_body<>);
}

}  // namespace emulator

#pragma GCC visibility pop

// The variadic arguments are the rest of the kernel's __launch_bounds__.
#define EMULATOR_EXPORT(kernel, max_threads, ...)                                     \
    extern "C" __attribute__((visibility("default"))) int max_threads_##kernel() {    \
        return max_threads;                                                           \
    }                                                                                 \
    extern "C" __attribute__((visibility("default"))) const char* run_##kernel(       \
        emulator::Launch* requested, void** arguments, const int* sizes, int count) { \
        return emulator::run_kernel(kernel, requested, arguments, sizes, count);      \
    }
