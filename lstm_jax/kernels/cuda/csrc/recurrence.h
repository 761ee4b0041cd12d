// What a generated kernel is written in. It first defines THREADS, CLUSTER, BLOCK_FLOATS and
// ROW_FLOATS. Shared memory holds BLOCK_FLOATS for the block, and then ROW_FLOATS for each row.
#pragma once

#include <hardware.h>

#define UNROLLED _Pragma("unroll")
// Unrolling a loop over rows would spend the registers that the weights need.
#define ROLLED _Pragma("unroll 1")

using Index = long long;
constexpr int WARP = 32;

struct Sum {
  static DEVICE float neutral() { return 0; }
  static DEVICE float of(float a, float b) { return a + b; }
};

// Unlike fmaxf and fminf, these let NaN through.
struct Max {
  static DEVICE float neutral() { return -infinity(); }
  static DEVICE float of(float a, float b) { return a > b || a != a ? a : b; }
};

struct Min {
  static DEVICE float neutral() { return infinity(); }
  static DEVICE float of(float a, float b) { return a < b || a != a ? a : b; }
};

// Combines `value` over each run of LANES lanes, and gives all of them the result.
template <class Operation, int LANES>
DEVICE float across_lanes(float value) {
  UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) {
    value = Operation::of(value, value_in_lane(value, (thread_index() % WARP) ^ distance));
  }
  return value;
}

// One block's view of the call. The blocks of a cluster have the same rows, and each does all the
// elementwise work on them: that is cheaper than a second exchange in every step.
struct Block {
  float* shared;
  int thread, rank, member, live_rows;
  Index first_row;  // Among the rows of all members.

  DEVICE Block(int rows, int rows_per_block, const float* constants, int constant_floats)
      : shared(shared_memory()), thread(thread_index()), rank(block_index() % CLUSTER) {
    const int cluster = block_index() / CLUSTER;
    const int clusters_per_member = (rows + rows_per_block - 1) / rows_per_block;
    const int start = cluster % clusters_per_member * rows_per_block;
    member = cluster / clusters_per_member;
    live_rows = rows - start < rows_per_block ? rows - start : rows_per_block;
    first_row = Index(member) * rows + start;
    // A product reads the padding after its operand, which must therefore be zero.
    for (int i = thread; i < BLOCK_FLOATS + live_rows * ROW_FLOATS; i += THREADS) {
      shared[i] = i < constant_floats ? constants[Index(member) * constant_floats + i] : 0;
    }
    sync_block();
  }

  DEVICE float* row(int r) const { return shared + BLOCK_FLOATS + r * ROW_FLOATS; }

  // Calls `visit(row, its index, j, mine)` for each j below WIDTH in each row. Of the blocks of a
  // cluster, one finds the element `mine`, to write to global memory.
  template <int WIDTH, int FIRST_THREAD = 0, class Visit>
  DEVICE void each(Visit visit) const {
    const unsigned first = unsigned(thread + THREADS - FIRST_THREAD) % THREADS;
    ROLLED for (unsigned element = first; element < live_rows * WIDTH; element += THREADS) {
      const int r = element / WIDTH;
      visit(row(r), first_row + r, element % WIDTH, element / WARP % CLUSTER == rank);
    }
  }

  // Starts to copy step `t` of a stream, (rows, steps, WIDTH), to the place `to` in each row.
  // Each STREAM begins with another warp, from the last, since the first have the most other work.
  template <int STREAM, int WIDTH>
  DEVICE void fetch(const float* stream, int t, int steps, int to) const {
    constexpr int FLOATS = WIDTH % 4 ? 1 : 4, FIRST = THREADS - WARP - STREAM * WARP % THREADS;
    each<WIDTH / FLOATS, FIRST>([&](float* row, Index index, int j, bool) {
      start_copy<FLOATS>(row + to + j * FLOATS, stream + (index * steps + t) * WIDTH + j * FLOATS);
    });
  }

  // Reduces each of GROUPS runs of SIZE floats at `from` to one float at `to`, a warp to a run.
  template <class Operation, int GROUPS, int SIZE>
  DEVICE void reduce(int from, int to) const {
    ROLLED for (int run = thread / WARP; run < live_rows * GROUPS; run += THREADS / WARP) {
      const float* values = row(run / GROUPS) + from + run % GROUPS * SIZE;
      float total = Operation::neutral();
      for (int j = thread % WARP; j < SIZE; j += WARP) total = Operation::of(total, values[j]);
      total = across_lanes<Operation, WARP>(total);
      if (thread % WARP == 0) row(run / GROUPS)[to + run % GROUPS] = total;
    }
  }

  template <bool REVERSE, int GROUPS, int SIZE>
  DEVICE void running_sum(int from, int to) const {
    const int lane = thread % WARP;
    ROLLED for (int run = thread / WARP; run < live_rows * GROUPS; run += THREADS / WARP) {
      float* values = row(run / GROUPS) + run % GROUPS * SIZE;
      float earlier = 0;
      ROLLED for (int start = 0; start < SIZE; start += WARP) {
        const int count = start + lane, j = REVERSE ? SIZE - 1 - count : count;
        float total = count < SIZE ? values[from + j] : 0;
        UNROLLED for (int distance = 1; distance < WARP; distance *= 2) {
          const float before = value_in_lane(total, (lane + WARP - distance) % WARP);
          if (lane >= distance) total += before;
        }
        total += earlier;
        if (count < SIZE) values[to + j] = total;
        earlier = value_in_lane(total, WARP - 1);
      }
    }
  }
};

// A thread's part of a member's (INPUTS, OUTPUTS) matrix: of COLUMNS columns in its block's slice,
// every SPLIT-th quad of inputs. The first HELD quads are in registers, and the rest are in shared
// memory, from `overflow`. Every loop here must unroll, or the registers would become an array.
template <int INPUTS, int OUTPUTS, int SPLIT, int COLUMNS, int QUADS, int HELD>
struct Tile {
  static constexpr int SLICE = (OUTPUTS + CLUSTER - 1) / CLUSTER;
  float4 held[HELD ? HELD : 1];
  int overflow;

  DEVICE Tile(const Block& block, const float* matrices, int overflow) : overflow(overflow) {
    const float* matrix = matrices + Index(block.member) * INPUTS * OUTPUTS;
    UNROLLED for (int i = 0; i < QUADS * COLUMNS; ++i) {
      const int k = 4 * quad(block, i / COLUMNS), n = column(block, i % COLUMNS);
      const auto at = [&](int k) {
        return k < INPUTS && n < OUTPUTS ? matrix[k * OUTPUTS + n] : 0;
      };
      (i < HELD ? held[i < HELD ? i : 0] : *in_shared_memory(block, i)) =
          float4{at(k), at(k + 1), at(k + 2), at(k + 3)};
    }
  }

  // Multiplies the place `from` of each row, and stores at `to` in every block of the cluster.
  DEVICE void multiply(const Block& block, int from, int to) const {
    ROLLED for (int r = 0; r < block.live_rows; ++r) {
      const float4* inputs = reinterpret_cast<const float4*>(block.row(r) + from);
      float even[COLUMNS] = {}, odd[COLUMNS] = {};  // Two chains of sums, to hide their latency.
      UNROLLED for (int q = 0; q < QUADS; ++q) {
        const bool inside = 4 * (q + 1) * SPLIT <= INPUTS || 4 * quad(block, q) < INPUTS;
        const float4 x = inside ? inputs[quad(block, q)] : float4{};
        UNROLLED for (int c = 0; c < COLUMNS; ++c) {
          const int i = q * COLUMNS + c;
          const float4 w = i < HELD ? held[i < HELD ? i : 0] : *in_shared_memory(block, i);
          even[c] += x.x * w.x, odd[c] += x.y * w.y, even[c] += x.z * w.z, odd[c] += x.w * w.w;
        }
      }
      UNROLLED for (int c = 0; c < COLUMNS; ++c) {
        const float total = across_lanes<Sum, SPLIT>(even[c] + odd[c]);
        const int n = column(block, c);
        // The lanes that share a column also share the blocks to send it to.
        UNROLLED for (int first = 0; first < CLUSTER; first += SPLIT) {
          const int rank = first + block.thread % SPLIT;
          if (n < OUTPUTS && rank < CLUSTER) store_in_block(rank, block.row(r) + to + n, total);
        }
      }
    }
  }

  static DEVICE int quad(const Block& block, int q) { return q * SPLIT + block.thread % SPLIT; }

  // OUTPUTS or more where the thread has no such column.
  static DEVICE int column(const Block& block, int c) {
    const int own = block.thread / SPLIT + c * (THREADS / SPLIT);
    return own < SLICE ? block.rank * SLICE + own : OUTPUTS;
  }

  DEVICE float4* in_shared_memory(const Block& block, int i) const {
    return reinterpret_cast<float4*>(block.shared + overflow) + (i - HELD) * THREADS + block.thread;
  }
};
