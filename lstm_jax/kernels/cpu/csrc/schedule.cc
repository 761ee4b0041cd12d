// Threads take whole members if there are enough, else rows, so that no time step needs a
// barrier. With too few rows for that, they share the columns of each matmul. A narrow cell
// runs with a row in each lane of a vector, if there are rows enough.
#include "schedule.h"

#include <deque>

#include "lane_machine.h"
#include "row_machine.h"
#include "time_loop.h"

namespace lstm_jax {
namespace {

// Vector operations that repay waking a thread.
constexpr double kWorkPerThread = 150'000;
// Fewer would leave too many lanes empty.
constexpr Index kRowsForLanes = 4;

std::vector<const Program*> programs_run(const Job& job) {
  if (!job.backward) return {&job.forward};
  if (job.chunk == 0) return {job.backward};
  return {&job.forward, job.backward};
}

Index weight_floats(const Program& program) {
  Index total = 0;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.kind <= Kind::kMatmulByTranspose) total += instruction.size * instruction.width;
  }
  return total;
}

// Small tiles keep the scratch in cache; large ones fetch uncached weights less often.
Index tile_rows(const Job& job, Index shares) {
  const Index most = weight_floats(job.forward) > kCachedWeights / 4 ? 96 : 24;
  const Index rows = std::max<Index>(1, divide_up(job.rows, shares));
  return divide_up(rows, divide_up(rows, most));
}

// Runs one member at a time, its rows dealt out into `shares` shares.
class MemberRunner {
 public:
  MemberRunner(const Job& job, Index shares)
      : job_(job),
        tile_rows_(tile_rows(job, shares)),
        weights_(job.routines, programs_run(job), tile_rows_) {
    for (Index share = 0; share < shares; ++share) {
      loops_.emplace_back(job, tile_rows_);
      machines_.emplace_back(job, weights_, tile_rows_, divide_up(job.rows, shares));
      if (job.backward) gradients_.push_back(&*machines_.back().gradients);
    }
  }

  void run(Index member, Team& team) {
    weights_.pack(job_.vectors + member * job_.vectors_width, job_.matrices, member, team);
    Team alone;
    team.share(loops_.size(), [&](Index share, Index) {
      run_share(member, share, loops_.size() == 1 ? team : alone);
    });
    if (job_.backward) Gradients::write(gradients_, job_.sums, job_.matrix_gradients, member, team);
  }

 private:
  // Rows are dealt in turn, so that a batch sorted by length still divides evenly.
  void run_share(Index member, Index share, Team& team) {
    RowMachine& machine = machines_[share];
    const Index spacing = loops_.size(), rows = divide_up(job_.rows - share, spacing);
    machine.begin(team);
    for (Index done = 0; done < rows; done += tile_rows_) {
      const Tile tile{member * job_.rows + share + done * spacing, spacing,
                      std::min(tile_rows_, rows - done)};
      loops_[share].run(tile, machine);
    }
    if (job_.backward) machine.gradients->flush(team);
  }

  const Job& job_;
  Index tile_rows_;
  Weights weights_;
  std::deque<TimeLoop> loops_;
  std::deque<RowMachine> machines_;
  std::vector<Gradients*> gradients_;
};

// Each tile sums its gradients apart, so that the result does not depend on which thread took it.
void run_in_lanes(const Job& job, const Pool& pool, Index threads) {
  const Index lanes = job.routines.lanes, rows = job.members * job.rows,
              tiles = divide_up(rows, lanes);
  // Row `tile + member` is that tile's part of that member's. No two such pairs have the same sum.
  const Index width = round_up(LaneMachine::gradients_width(job), kPadding);
  Floats parts(product(tiles + job.members, width));
  parts.clear();
  std::deque<TimeLoop> loops;
  std::deque<LaneMachine> machines;
  for (Index seat = 0; seat < std::min(threads, tiles); ++seat) {
    loops.emplace_back(job, lanes);
    machines.emplace_back(job);
  }
  Team(pool, loops.size()).share(tiles, [&](Index index, Index seat) {
    const Tile tile{index * lanes, 1, std::min(lanes, rows - index * lanes)};
    machines[seat].begin(tile.first, tile.count);
    loops[seat].run(tile, machines[seat]);
    if (job.backward) machines[seat].finish({parts.data() + index * width, width});
  });

  for (Index member = 0; job.backward && member < job.members; ++member) {
    const Index first = member * job.rows / lanes, last = ((member + 1) * job.rows - 1) / lanes;
    float* total = parts.data() + (first + member) * width;
    job.routines.add_rows(total, {total + width, width}, last - first, width);
    const auto hand_over = [&](float* result, Index count) {
      std::copy_n(total, count, result + member * count);
      total += count;
    };
    hand_over(job.sums, job.backward->sums_width);
    for (size_t i = 0; i < job.matrix_gradients.size(); ++i) {
      hand_over(job.matrix_gradients[i], job.backward->size_of(job.backward->outer_products[i]));
    }
  }
}

}  // namespace

void run(const Job& job, const Pool& pool) {
  const FlushDenormals flush;
  double work = 0;
  for (const Program* program : programs_run(job)) work += program->cost();
  // Packing the weights costs about as much as multiplying a few rows by them.
  work *= job.members * (double(job.rows) * job.steps + 4);
  const Index threads = std::clamp<double>(work / kWorkPerThread, 1, pool.threads);
  if (job.narrow && job.members * job.rows >= kRowsForLanes && LaneMachine::can_run(job)) {
    return run_in_lanes(job, pool, threads);
  }

  const bool uncached = weight_floats(job.forward) > kCachedWeights;
  const bool by_columns = uncached ? job.rows < 8 * threads : job.rows == 1;
  const Index shares = by_columns ? 1 : std::clamp<Index>(job.rows, 1, threads);
  const bool by_members = job.members >= (job.members % threads ? 4 * threads : threads) ||
                          (job.members > shares && !uncached);
  if (by_members) {
    Team team(pool, std::min(threads, job.members));
    std::deque<MemberRunner> runners;
    for (Index seat = 0; seat < team.size(); ++seat) runners.emplace_back(job, 1);
    team.share(job.members, [&](Index member, Index seat) {
      Team alone;
      runners[seat].run(member, alone);
    });
    return;
  }
  const bool wide = weight_floats(job.forward) > kCachedWeights / 4;
  Team team(pool, by_columns && wide ? threads : shares);
  MemberRunner runner(job, shares);
  for (Index member = 0; member < job.members; ++member) runner.run(member, team);
}

}  // namespace lstm_jax
