// The widest float vector of the instruction set being compiled, in GCC and Clang's extension.
#pragma once

#include "../routines.h"

#if defined(__AVX512F__) || defined(__AVX2__)
#include <immintrin.h>
#endif

#define ALWAYS_INLINE inline __attribute__((always_inline))

namespace lstm_jax::INSTRUCTION_SET {

#if defined(__AVX512F__)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif

typedef float Vec __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Bits __attribute__((vector_size(4 * kLanes)));
typedef float UnalignedVec __attribute__((vector_size(4 * kLanes), aligned(4)));

ALWAYS_INLINE Vec load(const float* from) { return *reinterpret_cast<const UnalignedVec*>(from); }
ALWAYS_INLINE void store(float* to, Vec value) { *reinterpret_cast<UnalignedVec*>(to) = value; }
ALWAYS_INLINE Vec splat(float value) { return value - Vec{}; }

// Copies `width` floats and touches nothing beyond them.
ALWAYS_INLINE void copy_exactly(float* to, const float* from, Index width) {
  Index done = 0;
  for (; done + kLanes <= width; done += kLanes) {
    Vec value = load(from + done);
    asm("" ::: "memory");  // Keeps the loop from becoming a call to memmove, slow on short rows.
    store(to + done, value);
  }
#ifdef __AVX512F__
  if (done < width) {
    const __mmask16 tail = (1u << (width - done)) - 1;
    _mm512_mask_storeu_ps(to + done, tail, _mm512_maskz_loadu_ps(tail, from + done));
  }
#else
  if (done < width && width > kLanes) {
    return store(to + width - kLanes, load(from + width - kLanes));
  }
  for (int lane = 0; lane < kLanes - 1 && done + lane < width; ++lane) {
    to[done + lane] = from[done + lane];
  }
#endif
}

template <typename Function>
ALWAYS_INLINE Vec each_lane(Vec x, Function function) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = function(x[lane]);
  return x;
}

}  // namespace lstm_jax::INSTRUCTION_SET
