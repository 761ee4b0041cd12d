// The usual interpreter: a vector holds neighbouring features of one row.
#pragma once

#include <optional>

#include "job.h"
#include "machine.h"
#include "weights.h"

namespace lstm_jax {

// The active rows take the first rows of the scratch, so padding costs nothing.
class RowMachine final : public Machine {
 public:
  RowMachine(const Job& job, const Weights& weights, Index tile_rows, Index rows_in_all);

  // Starts on the member whose weights are packed. The team helps with the matmuls.
  void begin(Team& team);

  Carried carried(float* memory, Index width) const override;
  void restore(const Port& port, Carried state, const Rows& active) override;
  void keep(Carried state, const Port& port, const Rows& active) override;
  void take(const Port& port, Source source, const Rows& active) override;
  void take_one(const Port& port, Source source, const Rows& active, Index only) override;
  void put(Target target, const Port& port, const Rows& active) override;
  void clear(const Port& port, const Rows& active) override;
  void run(const Program& program, const Rows& active, Upcoming upcoming) override;

  std::optional<Gradients> gradients;  // In the backward pass.

 private:
  Target at(Place place, Index first_row = 0) const;
  void run_rowwise(const Program& program, const Instruction& instruction, Index first_row,
                   Index rows);

  const Job& job_;
  const Routines& routines_;
  const Weights& weights_;
  Team* team_ = nullptr;
  Index scratch_stride_;
  Floats scratch_;
};

}  // namespace lstm_jax
