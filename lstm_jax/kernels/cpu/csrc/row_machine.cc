#include "row_machine.h"

namespace lstm_jax {
namespace {

// This many floats stay in the L1 cache from one instruction to the next.
constexpr Index kBlockFloats = 7 * 1024;

bool is_matmul(const Instruction& instruction) {
  return instruction.kind <= Kind::kMatmulByTranspose;
}

}  // namespace

RowMachine::RowMachine(const Job& job, const Weights& weights, Index tile_rows, Index rows_in_all)
    : job_(job),
      routines_(job.routines),
      weights_(weights),
      scratch_stride_(row_stride(job.scratch_width())),
      scratch_(product(tile_rows, scratch_stride_)) {
  scratch_.clear();
  spaces_[kScratch] = {scratch_.data(), scratch_stride_};
  if (job.backward) gradients.emplace(routines_, *job.backward, tile_rows, rows_in_all * job.steps);
}

void RowMachine::begin(Team& team) {
  team_ = &team;
  // No program that passed its checks writes to the constants.
  spaces_[kConstants] = {const_cast<float*>(weights_.vectors()), 0};
  if (gradients) gradients->clear();
}

inline Target RowMachine::at(Place place, Index first_row) const {
  const Target space = spaces_[place.space];
  return {space.data + first_row * space.stride + place.offset, space.stride};
}

Carried RowMachine::carried(float* memory, Index width) const { return {memory, width, 1}; }

void RowMachine::restore(const Port& port, Carried state, const Rows& active) {
  take(port, {state.data, state.row_step}, active);
}

void RowMachine::keep(Carried state, const Port& port, const Rows& active) {
  put({state.data, state.row_step}, port, active);
}

void RowMachine::take(const Port& port, Source source, const Rows& active) {
  routines_.take_rows(at(port.place), source, active.data(), active.size(), port.width);
}

void RowMachine::take_one(const Port& port, Source source, const Rows& active, Index only) {
  routines_.take_rows(at(port.place, only), source, &active[only], 1, port.width);
}

void RowMachine::put(Target target, const Port& port, const Rows& active) {
  routines_.put_rows(target, at(port.place), active.data(), active.size(), port.width);
}

void RowMachine::clear(const Port& port, const Rows& active) {
  constexpr float kZero = 0;
  routines_.fill(at(port.place), {&kZero, 0}, active.size(), port.width);
}

void RowMachine::run(const Program& program, const Rows& active, Upcoming upcoming) {
  const Index rows = active.size();
  Index block = rows;
  const Index row_floats = program.scratch_width + program.saved_width;
  while (block > 1 && block * row_floats > kBlockFloats) block = (block + 1) / 2;
  const auto end = program.instructions.end();
  for (auto next = program.instructions.begin(); next != end;) {
    if (is_matmul(*next)) {
      const Operand& addend = next->operands[1];
      weights_.multiply(*next, at(next->result), at(next->operands[0].place),
                        addend.present ? at(addend.place) : Target{}, rows, upcoming, *team_);
      ++next;
      continue;
    }
    const auto stop = std::find_if(next, end, is_matmul);
    for (Index first = 0; first < rows; first += block) {
      for (auto instruction = next; instruction != stop; ++instruction) {
        run_rowwise(program, *instruction, first, std::min(block, rows - first));
      }
    }
    next = stop;
  }
  if (&program == job_.backward) gradients->finish_step(rows, *team_);
}

inline void RowMachine::run_rowwise(const Program& program, const Instruction& instruction,
                                    Index first_row, Index rows) {
  const Target result = at(instruction.result, first_row);
  const Index width = instruction.width;
  if (instruction.kind == Kind::kElementwise) {
    Argument arguments[3];
    for (int i = 0; i < instruction.elementwise->arity; ++i) {
      const auto [data, stride] = at(instruction.operands[i].place, first_row);
      arguments[i] = {data, stride, instruction.operands[i].splat};
    }
    return instruction.elementwise->run(result, arguments, rows, width);
  }

  const Source from = at(instruction.operands[0].place, first_row);
  switch (instruction.kind) {
    case Kind::kGroupwise:
      return instruction.groupwise->run(result, from, rows, width, instruction.size);
    case Kind::kFill:
      return routines_.fill(result, from, rows, width);
    case Kind::kGather:
      for (Index row = 0; row < rows; ++row) {
        for (Index i = 0; i < width; ++i) {
          result.data[row * result.stride + i] =
              from.data[row * from.stride + program.table[instruction.index + i]];
        }
      }
      return;
    default:
      return gradients->record(instruction, from, first_row, rows);
  }
}

}  // namespace lstm_jax
