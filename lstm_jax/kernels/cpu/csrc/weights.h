// Weight matrices and their gradients, in the layout that the tiles read fastest.
#pragma once

#include <vector>

#include "memory.h"
#include "program.h"
#include "team.h"

namespace lstm_jax {

// A matrix cut into panels of columns, each stored row after row and padded to whole vectors.
class Panels {
 public:
  Panels(const Routines& routines, Index rows, Index columns, bool for_lone_rows = false);

  Index rows() const { return rows_; }
  Index floats() const { return floats_.size(); }
  Index count() const { return count_; }
  Index first_column(Index panel) const { return panel * panel_width_; }
  Index columns(Index panel) const {
    return std::min(panel_width_, columns_ - first_column(panel));
  }
  Index stride(Index panel) const { return panel + 1 < count_ ? panel_width_ : last_stride_; }
  Target at(Index panel, Index row = 0) const {
    return {floats_.data() + first_column(panel) * rows_ + row * stride(panel), stride(panel)};
  }

 private:
  Index panel_width_, rows_, columns_, count_, last_stride_;
  Floats floats_;
};

// Floats of weights that one core's L2 cache holds beside everything else.
constexpr Index kCachedWeights = 160 * 1024;

// One member's weights, packed for the programs that will run on them.
class Weights {
 public:
  Weights(const Routines& routines, const std::vector<const Program*>& programs, Index tile_rows);

  void pack(const float* vectors, const std::vector<float*>& matrices, Index member, Team& team);

  const float* vectors() const { return vectors_; }

  // Runs a matmul instruction on `rows` rows. The team shares the columns.
  void multiply(const Instruction& instruction, Target result, Source left, Source addend,
                Index rows, Upcoming& upcoming, Team& team) const;

 private:
  struct Packed {
    Index matrix, columns;
    bool transposed;
    Panels panels;
  };

  static size_t slot(const Instruction& instruction) {
    return 2 * instruction.index + (instruction.kind == Kind::kMatmulByTranspose);
  }

  const Routines& routines_;
  const float* vectors_ = nullptr;
  std::vector<Packed> packed_;
  Index floats_ = 0;
  std::vector<int> packed_by_slot_;
};

// One thread's share of the weights' gradients.
//
// Outer products wait in ledgers until enough rows have gathered for an efficient matmul.
// Summing in such batches also keeps the rounding error of a long sequence small.
class Gradients {
 public:
  Gradients(const Routines& routines, const Program& program, Index tile_rows, Index total_rows);

  void clear();
  // For one step's `rows` rows, from the `first` on.
  void record(const Instruction& instruction, Source source, Index first, Index rows);
  void finish_step(Index rows, Team& team);
  void flush(Team& team);

  // Adds up flushed `shares` in order, and writes them as member `member` of the results.
  static void write(const std::vector<Gradients*>& shares, float* sums,
                    const std::vector<float*>& matrices, Index member, Team& team);

 private:
  const Routines& routines_;
  const Program& program_;
  Index tile_rows_, capacity_, logged_ = 0;
  Floats recent_sums_, sums_;
  // Per ledger, one of these two is in use.
  std::vector<Floats> left_;
  std::vector<Panels> right_;
  std::vector<Panels> totals_;
  bool fresh_ = true;  // The totals hold nothing yet, not even zeros.
};

}  // namespace lstm_jax
