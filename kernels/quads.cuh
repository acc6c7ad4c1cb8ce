// Reading bytes and RGB pixels four at a time, with whole-word loads wherever alignment allows.
#pragma once
#include "common.cuh"

constexpr int QUAD = 4;

__device__ __forceinline__ bool is_word_aligned(const u8* address) {
    return reinterpret_cast<u64>(address) % sizeof(u32) == 0;
}

// Four of `size` bytes from `first` on, the first lowest. Bytes out of range read as zero.
__device__ __forceinline__ u32 load_word(const u8* __restrict__ bytes, i64 first, i64 size) {
    if (inside(first, size - (QUAD - 1)) && is_word_aligned(bytes + first)) {
        return *reinterpret_cast<const u32*>(bytes + first);
    }
    u32 word = 0;
#pragma unroll
    for (int i = 0; i < QUAD; ++i) {
        if (inside(first + i, size)) word |= u32(bytes[first + i]) << (8 * i);
    }
    return word;
}

__device__ __forceinline__ u32 get_byte(u32 word, int index) {
    return (word >> (8 * index)) & 0xff;
}

// Four neighboring pixels. `channel` needs constant arguments to keep the words in registers.
struct Quad {
    u32 words[3];

    __device__ __forceinline__ u32 channel(int pixel, int index) const {
        const int byte = 3 * pixel + index;
        return get_byte(words[byte / QUAD], byte % QUAD);
    }
};

// Four of `count` pixels from `first` on. Pixels past the end read as black.
__device__ __forceinline__ Quad load_quad(const u8* __restrict__ pixels, i64 first, i64 count) {
    Quad quad;
    // One check for the three words, so that their loads are in flight together.
    if (inside(first, count - (QUAD - 1)) && is_word_aligned(pixels + 3 * first)) {
        const u32* words = reinterpret_cast<const u32*>(pixels + 3 * first);
        return {{words[0], words[1], words[2]}};
    }
#pragma unroll
    for (int i = 0; i < 3; ++i) quad.words[i] = load_word(pixels, 3 * first + QUAD * i, 3 * count);
    return quad;
}
