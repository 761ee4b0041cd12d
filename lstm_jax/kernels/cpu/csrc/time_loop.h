// Carrying a tile of batch rows through time, with masks, resets and the tape.
#pragma once

#include "job.h"
#include "machine.h"
#include "memory.h"

namespace lstm_jax {

// `count` rows, `spacing` apart, numbered through all members.
struct Tile {
  Index first, spacing, count;
};

// One thread's memory and loop. Only the constructor allocates.
class TimeLoop {
 public:
  TimeLoop(const Job& job, Index tile_rows);

  // The job's pass, forward or backward.
  void run(const Tile& tile, Machine& machine);

 private:
  // A position counts steps in the order they run; a time counts them as they are stored.
  Index time(Index position) const { return job_.reverse ? job_.steps - 1 - position : position; }
  // The tile's rows of a buffer of shape (members, rows, length, width), at one index of `length`.
  Target rows_of(float* buffer, Index width, Index length = 1, Index at = 0) const;
  Target checkpoint(Index chunk) const;
  Target outputs_at(size_t i, Index position) const;
  Upcoming upcoming(Target saved, Index offset) const;
  bool flagged(const bool* flags, int row, Index time) const;
  Target tape_at(Index position) const;
  // Whether a step can use the tape where it lies. A chunk's tape holds the active rows only.
  bool in_place() const { return job_.chunk || masked_.empty(); }

  void begin(const Tile& tile);
  void forward(Machine& machine);
  void backward(Machine& machine);
  void sort_rows(Index time);
  void step_forward(Machine& machine, Index position, Target saved, bool write_outputs);
  void step_backward(Machine& machine, Index position, Target saved);
  void credit_initial_state();
  void read_inputs(Machine& machine, const Program& program, Index time);
  void read_output_cotangents(Machine& machine, Index position);

  void restore(Machine& machine, const std::vector<Port>& ports, Carried state);
  void keep(Machine& machine, const std::vector<Port>& ports, Carried state);
  void load_state(Carried state, const std::vector<float*>& buffers, const Rows& rows);
  void store_state(Carried state, const std::vector<float*>& buffers);

  const Job& job_;
  const Routines& routines_;
  Index state_width_, saved_width_, chunk_stride_;
  Floats state_memory_, cotangent_memory_, chunk_tape_, active_saved_;
  Carried state_{}, cotangent_{};
  Tile tile_{};
  Rows all_, active_, masked_, resetting_;
  std::vector<Index> last_valid_;
};

}  // namespace lstm_jax
