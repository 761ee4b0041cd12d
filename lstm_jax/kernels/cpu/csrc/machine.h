// What the time loop needs of an interpreter, which runs one step's instructions on a tile of rows.
#pragma once

#include <vector>

#include "program.h"

namespace lstm_jax {

// Some rows of a tile, by their numbers in it.
using Rows = std::vector<int>;

// A tile's state between steps, with the features of all its ports in one run.
struct Carried {
  float* data;
  Index row_step, feature_step;

  float& at(Index row, Index feature) const {
    return data[row * row_step + feature * feature_step];
  }
  Carried from(Index feature) const {
    return {data + feature * feature_step, row_step, feature_step};
  }
};

class Machine {
 public:
  virtual ~Machine() = default;

  // Lays a state out in `memory` in the way that this machine moves fastest.
  virtual Carried carried(float* memory, Index width) const = 0;
  virtual void restore(const Port& port, Carried state, const Rows& active) = 0;
  virtual void keep(Carried state, const Port& port, const Rows& active) = 0;

  // Moves the `active` rows' values in and out. `only` picks one, by its position among them.
  virtual void take(const Port& port, Source source, const Rows& active) = 0;
  virtual void take_one(const Port& port, Source source, const Rows& active, Index only) = 0;
  virtual void put(Target target, const Port& port, const Rows& active) = 0;
  virtual void clear(const Port& port, const Rows& active) = 0;

  // A backward program also adds to the weights' gradients.
  virtual void run(const Program& program, const Rows& active, Upcoming upcoming) = 0;

  // Sets where the step's saved values lie: `saved_width` floats for each row.
  void use_saved(Target saved) { spaces_[kSaved] = saved; }

 protected:
  Target spaces_[kSpaces] = {};
};

}  // namespace lstm_jax
