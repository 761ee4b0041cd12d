// Aligned scratch memory.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

#include "routines.h"

namespace lstm_jax {

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index unit) { return divide_up(value, unit) * unit; }

// An odd number of cache lines, so that successive rows fall into different cache sets.
constexpr Index row_stride(Index width) { return (divide_up(width, kPadding) | 1) * kPadding; }

// A product that throws instead of overflowing.
template <typename... Factors>
Index product(Factors... factors) {
  Index result = 1;
  if ((__builtin_mul_overflow(result, Index{factors}, &result) || ...)) throw std::bad_alloc();
  return result;
}

constexpr uintptr_t kHugePage = 2 << 20;

// Faulting a fresh buffer in 4 KiB at a time can cost more than filling it.
inline void prefer_huge_pages([[maybe_unused]] float* data, [[maybe_unused]] Index count) {
#ifdef MADV_HUGEPAGE
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(data) + kHugePage - 1) & ~(kHugePage - 1);
  const uintptr_t end = reinterpret_cast<uintptr_t>(data + count) & ~(kHugePage - 1);
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// Uninitialised floats, aligned to a cache line. Throws std::bad_alloc.
class Floats {
 public:
  explicit Floats(Index count = 0) : size_(count) {
    constexpr uintptr_t kLine = kPadding * sizeof(float);
    // Plain malloc reuses a freed block of the same size, which posix_memalign often cannot.
    block_.reset(std::malloc(product(count, Index{sizeof(float)}) + kLine));
    if (!block_) throw std::bad_alloc();
    const uintptr_t address = reinterpret_cast<uintptr_t>(block_.get());
    data_ = reinterpret_cast<float*>((address + kLine - 1) & ~(kLine - 1));
    prefer_huge_pages(data_, count);
  }

  float* data() const { return data_; }
  Index size() const { return size_; }
  void clear() { std::fill_n(data_, size_, 0.f); }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };
  std::unique_ptr<void, Free> block_;
  float* data_;
  Index size_;
};

}  // namespace lstm_jax
