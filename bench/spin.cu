// One thread occupies a stream with a chain of `steps` dependent multiply-adds.
extern "C" __global__ void spin(float* value, int steps) {
    float chained = *value;
    for (int step = 0; step < steps; ++step) chained = chained * 0.5f + 1;
    *value = chained;
}
