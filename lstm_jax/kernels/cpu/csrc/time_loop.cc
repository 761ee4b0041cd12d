#include "time_loop.h"

#include <numeric>
#include <utility>

namespace lstm_jax {
namespace {

void zero(Target target, const Rows& rows, Index width) {
  for (int row : rows) std::fill_n(target.data + row * target.stride, width, 0.f);
}

void load(Carried state, Target source, const Rows& rows, Index width) {
  for (int row : rows) {
    for (Index i = 0; i < width; ++i) state.at(row, i) = source.data[row * source.stride + i];
  }
}

void store(Target target, Carried state, const Rows& rows, Index width) {
  for (int row : rows) {
    for (Index i = 0; i < width; ++i) target.data[row * target.stride + i] = state.at(row, i);
  }
}

}  // namespace

TimeLoop::TimeLoop(const Job& job, Index tile_rows)
    : job_(job),
      routines_(job.routines),
      state_width_(total_width(job.forward.state_in)),
      saved_width_(job.forward.saved_width),
      chunk_stride_(job.backward ? product(tile_rows, saved_width_) : 0),
      state_memory_(product(tile_rows, state_width_)),
      cotangent_memory_(state_memory_.size()),
      chunk_tape_(product(std::min(job.chunk, job.steps), chunk_stride_)),
      active_saved_(product(tile_rows, saved_width_)),
      last_valid_(tile_rows) {
  // Lanes without a row compute on what lies here.
  for (auto* memory : {&state_memory_, &cotangent_memory_}) memory->clear();
  for (auto* rows : {&all_, &active_, &masked_, &resetting_}) rows->reserve(tile_rows);
}

void TimeLoop::run(const Tile& tile, Machine& machine) {
  begin(tile);
  state_ = machine.carried(state_memory_.data(), state_width_);
  cotangent_ = machine.carried(cotangent_memory_.data(), state_width_);
  job_.backward ? backward(machine) : forward(machine);
}

void TimeLoop::forward(Machine& machine) {
  load_state(state_, job_.state_in, all_);
  for (size_t i = 0; job_.last_only && i < job_.outputs.size(); ++i) {
    const Index width = job_.forward.outputs[i].width;
    if (job_.outputs[i]) zero(rows_of(job_.outputs[i], width), all_, width);
  }

  for (Index position = 0; position < job_.steps; ++position) {
    Target saved{};
    if (job_.tape && job_.chunk == 0) {
      saved = tape_at(position);
    } else if (job_.tape && position % job_.chunk == 0) {
      store(checkpoint(position / job_.chunk), state_, all_, state_width_);
    }
    step_forward(machine, position, saved, true);
  }
  store_state(state_, job_.state_out);
}

void TimeLoop::backward(Machine& machine) {
  load_state(cotangent_, job_.state_in, all_);
  for (size_t i = 0; i < job_.initial_gradients.size(); ++i) {
    const Index width = job_.forward.state_in[i].width;
    if (job_.initial_gradients[i]) zero(rows_of(job_.initial_gradients[i], width), all_, width);
  }
  for (int row : all_) {
    Index& position = last_valid_[row] = job_.steps - 1;
    while (job_.mask && position >= 0 && !flagged(job_.mask, row, time(position))) --position;
  }

  if (job_.chunk == 0) {
    for (Index position = job_.steps - 1; position >= 0; --position) {
      step_backward(machine, position, tape_at(position));
    }
  } else {
    for (Index chunk = divide_up(job_.steps, job_.chunk) - 1; chunk >= 0; --chunk) {
      const Index first = chunk * job_.chunk, length = std::min(job_.chunk, job_.steps - first);
      const auto saved = [&](Index i) {
        return Target{chunk_tape_.data() + i * chunk_stride_, saved_width_};
      };
      load(state_, checkpoint(chunk), all_, state_width_);
      for (Index i = 0; i < length; ++i) step_forward(machine, first + i, saved(i), false);
      for (Index i = length - 1; i >= 0; --i) step_backward(machine, first + i, saved(i));
    }
  }
  store_state(cotangent_, job_.state_out);
}

void TimeLoop::step_forward(Machine& machine, Index position, Target saved, bool write_outputs) {
  const Program& program = job_.forward;
  sort_rows(time(position));
  if (!active_.empty()) {
    if (!resetting_.empty()) load_state(state_, job_.initial, resetting_);
    const Target aside{active_saved_.data(), saved_width_};
    machine.use_saved(saved.data && in_place() ? saved : aside);
    restore(machine, program.state_in, state_);
    read_inputs(machine, program, time(position));
    machine.run(program, active_, upcoming(saved, 0));
    keep(machine, program.state_out, state_);
    if (saved.data && !in_place()) {
      routines_.put_rows(saved, aside, active_.data(), active_.size(), saved_width_);
    }
  }
  for (size_t i = 0; write_outputs && i < program.outputs.size(); ++i) {
    if (!job_.outputs[i]) continue;
    const Port& output = program.outputs[i];
    const Target target = outputs_at(i, position);
    if (!active_.empty()) machine.put(target, output, active_);
    if (!job_.last_only) zero(target, masked_, output.width);
  }
}

void TimeLoop::step_backward(Machine& machine, Index position, Target saved) {
  const Program& program = *job_.backward;
  sort_rows(time(position));
  if (!active_.empty()) {
    const Target aside{active_saved_.data(), saved_width_};
    machine.use_saved(in_place() ? saved : aside);
    if (!in_place())
      routines_.take_rows(aside, saved, active_.data(), active_.size(), saved_width_);
    restore(machine, program.state_in, cotangent_);
    read_inputs(machine, program, time(position));
    read_output_cotangents(machine, position);
    machine.run(program, active_, upcoming(saved, position > 0 ? -saved_width_ : 0));
    keep(machine, program.state_out, cotangent_);
    if (!resetting_.empty()) credit_initial_state();
  }
  for (size_t i = 0; i < program.input_gradients.size(); ++i) {
    if (!job_.input_gradients[i]) continue;
    const Port& gradient = program.input_gradients[i];
    const Target target =
        rows_of(job_.input_gradients[i], gradient.width, job_.steps, time(position));
    if (!active_.empty()) machine.put(target, gradient, active_);
    zero(target, masked_, gradient.width);
  }
}

// The cotangent of a row that was reset belongs to the initial state, and goes no further back.
void TimeLoop::credit_initial_state() {
  Carried cotangent = cotangent_;
  for (size_t i = 0; i < job_.initial_gradients.size(); ++i) {
    const Index width = job_.forward.state_in[i].width;
    const Target gradient = rows_of(job_.initial_gradients[i], width);
    for (int row : resetting_) {
      for (Index j = 0; j < width; ++j) {
        gradient.data[row * gradient.stride + j] += std::exchange(cotangent.at(row, j), 0.f);
      }
    }
    cotangent = cotangent.from(width);
  }
}

void TimeLoop::begin(const Tile& tile) {
  tile_ = tile;
  all_.resize(tile.count);
  std::iota(all_.begin(), all_.end(), 0);
  active_ = all_;
}

void TimeLoop::sort_rows(Index time) {
  if (!job_.mask && !job_.reset) return;
  for (auto* rows : {&active_, &masked_, &resetting_}) rows->clear();
  for (int row : all_) {
    const bool valid = !job_.mask || flagged(job_.mask, row, time);
    (valid ? active_ : masked_).push_back(row);
    if (valid && job_.reset && flagged(job_.reset, row, time)) resetting_.push_back(row);
  }
}

void TimeLoop::read_inputs(Machine& machine, const Program& program, Index time) {
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const Port& input = program.inputs[i];
    machine.take(input, rows_of(job_.inputs[i], input.width, job_.steps, time), active_);
  }
}

void TimeLoop::read_output_cotangents(Machine& machine, Index position) {
  for (size_t i = 0; i < job_.outputs.size(); ++i) {
    const Port& output = job_.backward->outputs[i];
    if (job_.outputs[i] && !job_.last_only) {
      machine.take(output, outputs_at(i, position), active_);
      continue;
    }
    machine.clear(output, active_);
    for (size_t slot = 0; job_.outputs[i] && slot < active_.size(); ++slot) {
      if (last_valid_[active_[slot]] != position) continue;
      machine.take_one(output, outputs_at(i, position), active_, slot);
    }
  }
}

void TimeLoop::restore(Machine& machine, const std::vector<Port>& ports, Carried state) {
  for (const Port& each : ports) {
    machine.restore(each, state, active_);
    state = state.from(each.width);
  }
}

void TimeLoop::keep(Machine& machine, const std::vector<Port>& ports, Carried state) {
  for (const Port& each : ports) {
    machine.keep(state, each, active_);
    state = state.from(each.width);
  }
}

void TimeLoop::load_state(Carried state, const std::vector<float*>& buffers, const Rows& rows) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Index width = job_.forward.state_in[i].width;
    load(state, rows_of(buffers[i], width), rows, width);
    state = state.from(width);
  }
}

void TimeLoop::store_state(Carried state, const std::vector<float*>& buffers) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Index width = job_.forward.state_in[i].width;
    store(rows_of(buffers[i], width), state, all_, width);
    state = state.from(width);
  }
}

Target TimeLoop::rows_of(float* buffer, Index width, Index length, Index at) const {
  return {buffer + (tile_.first * length + at) * width, tile_.spacing * length * width};
}

Target TimeLoop::tape_at(Index position) const {
  return rows_of(job_.tape, saved_width_, tape_length(job_.steps), position);
}

Target TimeLoop::checkpoint(Index chunk) const {
  return rows_of(job_.tape, state_width_, divide_up(job_.steps, job_.chunk), chunk);
}

Target TimeLoop::outputs_at(size_t i, Index position) const {
  const Index width = job_.forward.outputs[i].width;
  if (job_.last_only) return rows_of(job_.outputs[i], width);
  return rows_of(job_.outputs[i], width, job_.steps, time(position));
}

// A whole sequence's tape comes from main memory, a chunk's from the cache.
Upcoming TimeLoop::upcoming(Target saved, Index offset) const {
  if (!saved.data || job_.chunk) return {};
  return {saved.data + offset, saved.stride, tile_.count, saved_width_, 0};
}

bool TimeLoop::flagged(const bool* flags, int row, Index time) const {
  return flags[(tile_.first + row * tile_.spacing) * job_.steps + time];
}

}  // namespace lstm_jax
