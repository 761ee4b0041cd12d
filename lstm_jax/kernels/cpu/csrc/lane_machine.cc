#include "lane_machine.h"

namespace lstm_jax {
namespace {

// Steps summed at a time, which also keeps the rounding error of a long sequence small.
constexpr Index kLedgerSteps = 24;

bool has_groups(const Program& program) {
  return std::any_of(program.instructions.begin(), program.instructions.end(),
                     [](const Instruction& each) { return each.kind == Kind::kGroupwise; });
}

}  // namespace

bool LaneMachine::can_run(const Job& job) {
  if (job.tape && job.chunk == 0) return false;
  return !has_groups(job.forward) && !(job.backward && has_groups(*job.backward));
}

Index LaneMachine::gradients_width(const Job& job) {
  if (!job.backward) return 0;
  Index width = job.backward->sums_width;
  for (const OuterProduct outer : job.backward->outer_products) {
    width += job.backward->size_of(outer);
  }
  return width;
}

LaneMachine::LaneMachine(const Job& job)
    : job_(job),
      routines_(job.routines),
      lanes_(job.routines.lanes),
      scratch_(product(job.scratch_width(), lanes_)),
      constants_(product(job.vectors_width, lanes_)),
      active_(lanes_),
      recent_sums_(job.backward ? product(job.backward->sums_width, lanes_) : 0),
      gradients_(product(gradients_width(job), lanes_)) {
  for (const auto [rows, columns] : job.matrix_shapes) {
    matrices_.emplace_back(product(rows, columns, lanes_));
  }
  for (size_t i = 0; job.backward && i < job.backward->ledgers.size(); ++i) {
    ledgers_.emplace_back(product(kLedgerSteps, job.backward->ledgers[i].width, lanes_));
  }
  scratch_.clear();
  spaces_[kScratch].data = scratch_.data();
  spaces_[kConstants].data = constants_.data();
}

void LaneMachine::begin(Index first, Index count) {
  first_ = first;
  count_ = count;
  flagged_ = 0;
  spread(constants_.data(), job_.vectors, job_.vectors_width);
  for (size_t i = 0; i < matrices_.size(); ++i) {
    spread(matrices_[i].data(), job_.matrices[i], matrices_[i].size() / lanes_);
  }
  recent_sums_.clear();
  gradients_.clear();
}

void LaneMachine::spread(float* lanes, const float* per_member, Index width) const {
  for (Index lane = 0; lane < lanes_; ++lane) {
    const float* own = per_member + (first_ + std::min(lane, count_ - 1)) / job_.rows * width;
    for (Index i = 0; i < width; ++i) lanes[i * lanes_ + lane] = own[i];
  }
}

void LaneMachine::finish(Target totals) {
  flush();
  const Index width = gradients_.size() / lanes_;
  for (Index lane = 0; lane < count_; ++lane) {
    float* total = totals.data + (first_ + lane) / job_.rows * totals.stride;
    for (Index i = 0; i < width; ++i) total[i] += gradients_.data()[i * lanes_ + lane];
  }
}

Carried LaneMachine::carried(float* memory, Index) const { return {memory, 1, lanes_}; }

void LaneMachine::restore(const Port& port, Carried state, const Rows&) {
  routines_.copy({at(port.place), 0}, {state.data, 0}, 1, port.width * lanes_);
}

void LaneMachine::keep(Carried state, const Port& port, const Rows&) {
  routines_.keep_lanes(state.data, at(port.place), active_.data(), port.width);
}

void LaneMachine::take(const Port& port, Source source, const Rows& active) {
  routines_.take_lanes(at(port.place), source, active.data(), active.size(), port.width);
}

void LaneMachine::take_one(const Port& port, Source source, const Rows& active, Index only) {
  routines_.take_lanes(at(port.place), source, &active[only], 1, port.width);
}

void LaneMachine::put(Target target, const Port& port, const Rows& active) {
  routines_.put_lanes(target, at(port.place), active.data(), active.size(), port.width);
}

void LaneMachine::clear(const Port& port, const Rows&) {
  std::fill_n(at(port.place), port.width * lanes_, 0.f);
}

void LaneMachine::run(const Program& program, const Rows& active, Upcoming) {
  // A tile with every row active sets the same flags at each step.
  if (Index(active.size()) < count_ || flagged_ != count_) {
    active_.clear();
    for (int row : active) active_.data()[row] = 1;
    flagged_ = active.size();
  }
  for (const Instruction& instruction : program.instructions) run_one(program, instruction);
  if (&program == job_.backward && ++logged_ == kLedgerSteps) flush();
}

inline void LaneMachine::run_one(const Program& program, const Instruction& instruction) {
  const auto& [kind, place, width, size, index, operands, elementwise, groupwise] = instruction;
  const float* from = at(operands[0].place);
  switch (kind) {
    case Kind::kElementwise: {
      Argument arguments[3];
      for (int i = 0; i < elementwise->arity; ++i) {
        arguments[i] = {at(operands[i].place), 0, operands[i].splat};
      }
      return elementwise->run({at(place), 0}, arguments, 1, width * lanes_);
    }
    case Kind::kMatmul:
    case Kind::kMatmulByTranspose: {
      const bool plain = kind == Kind::kMatmul;
      const float* addend = operands[1].present ? at(operands[1].place) : nullptr;
      return routines_.multiply_lanes({at(place), addend, from, 1, matrices_[index].data(),
                                       plain ? width : 1, plain ? 1 : size, size, width});
    }
    case Kind::kFill:
      return routines_.copy({at(place), lanes_}, {from, 0}, width, lanes_);
    case Kind::kGather:
      for (Index i = 0; i < width; ++i) {
        const Source element{from + program.table[index + i] * lanes_, 0};
        routines_.copy({at(place) + i * lanes_, 0}, element, 1, lanes_);
      }
      return;
    case Kind::kSumRows: {
      float* sums = recent_sums_.data() + index * lanes_;
      return routines_.add_lanes(sums, sums, from, active_.data(), width);
    }
    case Kind::kLogLeft:
    case Kind::kLogRight: {
      float* entry = ledgers_[index].data() + logged_ * width * lanes_;
      return routines_.add_lanes(entry, nullptr, from, active_.data(), width);
    }
    case Kind::kGroupwise:
      return;  // Ruled out by can_run.
  }
}

void LaneMachine::flush() {
  const Program& program = *job_.backward;
  routines_.add_rows(gradients_.data(), {recent_sums_.data(), 0}, 1, recent_sums_.size());
  recent_sums_.clear();
  float* total = gradients_.data() + recent_sums_.size();
  for (const auto [left, right] : program.outer_products) {
    const Index rows = program.ledgers[left].width, columns = program.ledgers[right].width;
    for (Index row = 0; row < rows; ++row, total += columns * lanes_) {
      routines_.multiply_lanes({total, total, ledgers_[left].data() + row * lanes_, rows,
                                ledgers_[right].data(), columns, 1, logged_, columns});
    }
  }
  logged_ = 0;
}

inline float* LaneMachine::at(Place place) const {
  return spaces_[place.space].data + place.offset * lanes_;
}

}  // namespace lstm_jax
