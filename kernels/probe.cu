// A minimal kernel, which shows that a GPU can compile and run gpuseg's kernels.
#include "common.cuh"

// One thread adds one to one number.
extern "C" __global__ void probe(i32* number) {
    *number += 1;
}
