// Sharing work among the threads of XLA's pool.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "routines.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lstm_jax {

// Vanishing gradients produce denormals, which are slow. XLA's own code flushes them too.
class FlushDenormals {
 public:
#if defined(__x86_64__)
  FlushDenormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
#elif defined(__aarch64__)
  FlushDenormals() {
    asm volatile("mrs %0, fpcr" : "=r"(saved_));
    asm volatile("msr fpcr, %0" : : "r"(saved_ | 1 << 24));
  }
  ~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(saved_)); }
#endif

 private:
  uint64_t saved_ = 0;
};

struct Pool {
  Index threads;
  std::function<void(std::function<void()>)> schedule;
};

// The calling thread, and helpers from the pool for as long as the team lives.
//
// The caller takes any job that no helper has taken, and waits only for jobs already under way.
// A busy pool therefore slows it down but cannot block it.
class Team {
 public:
  Team() = default;
  Team(const Pool& pool, Index size) : size_(size) {
    if (size > 1) board_ = std::make_shared<Board>();
    try {
      for (Index seat = 1; seat < size; ++seat) {
        pool.schedule([board = board_, seat] {
          FlushDenormals flush;
          wait_until([&] {
            board->work(seat);
            return board->closed.load(std::memory_order_relaxed);
          });
        });
      }
    } catch (const std::bad_alloc&) {
      // Fewer helpers will do.
    }
  }
  Team(const Team&) = delete;
  ~Team() {
    if (board_) board_->closed = true;
  }

  Index size() const { return size_; }

  // Calls job(index, seat) for each index below `count`. No two threads have the same seat.
  // A job must not throw.
  template <typename Job>
  void share(Index count, const Job& job) {
    if (!board_ || count == 1) {
      for (Index index = 0; index < count; ++index) job(index, 0);
      return;
    }
    Board& board = *board_;
    board.job = &job;
    board.call = [](const void* erased, Index index, Index seat) {
      (*static_cast<const Job*>(erased))(index, seat);
    };
    board.count = count;
    board.finished.store(0, std::memory_order_relaxed);
    board.unclaimed.store(count, std::memory_order_release);
    board.work(0);
    wait_until([&] { return board.finished.load(std::memory_order_acquire) == count; });
  }

 private:
  struct Board {
    // Read only after a claim, and so never while the caller rewrites them.
    const void* job;
    void (*call)(const void*, Index, Index);
    Index count;
    std::atomic<Index> unclaimed{0}, finished{0};
    std::atomic<bool> closed{false};

    void work(Index seat) {
      for (Index left = unclaimed.load(std::memory_order_relaxed); left > 0;) {
        if (!unclaimed.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
        call(job, count - left, seat);
        finished.fetch_add(1, std::memory_order_release);
        left = unclaimed.load(std::memory_order_relaxed);
      }
    }
  };

  template <typename Condition>
  static void wait_until(const Condition& condition) {
    for (unsigned polls = 1; !condition(); ++polls) {
      if (polls % 64 == 0) std::this_thread::yield();
#ifdef __x86_64__
      _mm_pause();
#endif
    }
  }

  Index size_ = 1;
  std::shared_ptr<Board> board_;
};

}  // namespace lstm_jax
