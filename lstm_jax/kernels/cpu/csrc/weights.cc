#include "weights.h"

namespace lstm_jax {
namespace {

// Rows of a panel multiplied at a time: with their share of the left side they fit the L2 cache.
constexpr Index kDepthBlock = 512;
// Fewer multiply-adds than this are done sooner than handed to another thread.
constexpr Index kWorthSharing = 48 * 1024;

// Calls job(panel) for each panel, in one run of neighbours per thread so that each thread's
// cache keeps seeing the same weights.
template <typename Job>
void for_each_panel(const Panels& panels, Index rows_multiplied, Team& team, const Job& job) {
  const Index count = panels.count();
  const bool small = rows_multiplied * panels.floats() < kWorthSharing;
  const Index shares = small ? 1 : std::min(team.size(), count);
  team.share(shares, [&](Index share, Index) {
    const Index end = shares == 1 ? count : count * (share + 1) / shares;
    for (Index panel = shares == 1 ? 0 : count * share / shares; panel < end; ++panel) job(panel);
  });
}

}  // namespace

Panels::Panels(const Routines& routines, Index rows, Index columns, bool for_lone_rows)
    : panel_width_(for_lone_rows ? routines.lone_panel_width : routines.panel_width),
      rows_(rows),
      columns_(columns),
      count_(divide_up(columns, panel_width_)),
      last_stride_(round_up(columns - first_column(count_ - 1), routines.lanes)),
      floats_(product(rows, round_up(columns, routines.lanes))) {}

Weights::Weights(const Routines& routines, const std::vector<const Program*>& programs,
                 Index tile_rows)
    : routines_(routines) {
  for (const Program* program : programs) {
    for (const Instruction& instruction : program->instructions) {
      if (instruction.kind > Kind::kMatmulByTranspose) continue;
      packed_by_slot_.resize(std::max(packed_by_slot_.size(), slot(instruction) + 1), -1);
      if (packed_by_slot_[slot(instruction)] >= 0) continue;
      packed_by_slot_[slot(instruction)] = packed_.size();
      floats_ += instruction.size * instruction.width;
      packed_.push_back({instruction.index, instruction.width, instruction.kind != Kind::kMatmul,
                         Panels(routines, instruction.size, instruction.width, tile_rows == 1)});
    }
  }
}

void Weights::pack(const float* vectors, const std::vector<float*>& matrices, Index member,
                   Team& team) {
  vectors_ = vectors;
  for (const Packed& packed : packed_) {
    const Panels& panels = packed.panels;
    const Index depth = panels.rows();
    const float* matrix = matrices[packed.matrix] + member * depth * packed.columns;
    for_each_panel(panels, 1, team, [&](Index panel) {
      const Target target = panels.at(panel);
      const Index first = panels.first_column(panel), columns = panels.columns(panel);
      if (columns < target.stride) std::fill_n(target.data, depth * target.stride, 0.f);
      if (packed.transposed) {
        routines_.transpose(target, {matrix + first * depth, depth}, columns, depth);
      } else {
        routines_.copy(target, {matrix + first, packed.columns}, depth, columns);
      }
    });
  }
}

void Weights::multiply(const Instruction& instruction, Target result, Source left, Source addend,
                       Index rows, Upcoming& upcoming, Team& team) const {
  const Panels& panels = packed_[packed_by_slot_[slot(instruction)]].panels;
  const bool own_upcoming = floats_ <= kCachedWeights && team.size() == 1;
  for_each_panel(panels, rows, team, [&](Index panel) {
    const Index column = panels.first_column(panel);
    const Target part{result.data + column, result.stride};
    Source so_far{addend.data ? addend.data + column : nullptr, addend.stride};
    for (Index first = 0; first < panels.rows(); first += kDepthBlock) {
      const Index depth = std::min(kDepthBlock, panels.rows() - first);
      const Target right = panels.at(panel, first);
      Upcoming next_weights{right.data + depth * right.stride, 0, 1, depth * right.stride, 0};
      routines_.multiply({part, so_far, left.data + first, left.stride, 1, right.data,
                          own_upcoming ? &upcoming : &next_weights, rows, depth, right.stride});
      so_far = part;
    }
  });
}

Gradients::Gradients(const Routines& routines, const Program& program, Index tile_rows,
                     Index total_rows)
    : routines_(routines),
      program_(program),
      tile_rows_(tile_rows),
      recent_sums_(round_up(program.sums_width, kPadding)),
      sums_(recent_sums_.size()) {
  Index floats = 0;
  for (const auto [left, right] : program.outer_products) {
    totals_.emplace_back(routines, program.ledgers[left].width, program.ledgers[right].width);
    floats += program.ledgers[left].width * program.ledgers[right].width;
  }
  // Totals too large for the L2 cache are worth visiting less often.
  capacity_ = std::max(tile_rows, std::min(total_rows, floats > 1 << 17 ? Index{256} : 96));
  for (const auto [width, right] : program.ledgers) {
    left_.emplace_back(right ? 0 : product(capacity_, row_stride(width)));
    right_.emplace_back(routines, right ? capacity_ : 0, width);
  }
}

void Gradients::clear() {
  recent_sums_.clear();
  sums_.clear();
  fresh_ = true;
}

void Gradients::record(const Instruction& instruction, Source source, Index first, Index rows) {
  const Index index = instruction.index, width = instruction.width, row = logged_ + first;
  if (instruction.kind == Kind::kSumRows) {
    routines_.add_rows(recent_sums_.data() + index, source, rows, width);
  } else if (instruction.kind == Kind::kLogLeft) {
    const Index stride = row_stride(width);
    routines_.copy({left_[index].data() + row * stride, stride}, source, rows, width);
  } else {
    const Panels& ledger = right_[index];
    for (Index panel = 0; panel < ledger.count(); ++panel) {
      const Source part{source.data + ledger.first_column(panel), source.stride};
      routines_.copy(ledger.at(panel, row), part, rows, ledger.columns(panel));
    }
  }
}

void Gradients::finish_step(Index rows, Team& team) {
  logged_ += rows;
  if (logged_ + tile_rows_ > capacity_) flush(team);
}

void Gradients::flush(Team& team) {
  if (logged_ == 0 && !fresh_) return;
  for (size_t i = 0; i < totals_.size(); ++i) {
    const OuterProduct outer = program_.outer_products[i];
    const Index stride = row_stride(program_.ledgers[outer.left].width);
    for_each_panel(totals_[i], logged_, team, [&](Index panel) {
      const Target total = totals_[i].at(panel), right = right_[outer.right].at(panel);
      Upcoming next_entries{right.data + capacity_ * right.stride, 0, 1, logged_ * right.stride, 0};
      routines_.multiply({total, fresh_ ? Source{} : Source(total), left_[outer.left].data(), 1,
                          stride, right.data, &next_entries, totals_[i].rows(), logged_,
                          total.stride});
    });
  }
  routines_.add_rows(sums_.data(), {recent_sums_.data(), 0}, 1, sums_.size());
  recent_sums_.clear();
  logged_ = 0;
  fresh_ = false;
}

void Gradients::write(const std::vector<Gradients*>& shares, float* sums,
                      const std::vector<float*>& matrices, Index member, Team& team) {
  Gradients& first = *shares[0];
  const Routines& routines = first.routines_;
  const Program& program = first.program_;
  for (size_t share = 1; share < shares.size(); ++share) {
    routines.add_rows(first.sums_.data(), {shares[share]->sums_.data(), 0}, 1, first.sums_.size());
  }
  std::copy_n(first.sums_.data(), program.sums_width, sums + member * program.sums_width);

  for (size_t i = 0; i < first.totals_.size(); ++i) {
    const Panels& total = first.totals_[i];
    const Index rows = total.rows(), width = program.ledgers[program.outer_products[i].right].width;
    for_each_panel(total, 1, team, [&](Index panel) {
      const Target sum = total.at(panel);
      for (size_t share = 1; share < shares.size(); ++share) {
        const Source other = shares[share]->totals_[i].at(panel);
        routines.add_rows(sum.data, other, 1, rows * sum.stride);
      }
      float* result = matrices[i] + member * rows * width + total.first_column(panel);
      routines.copy({result, width}, sum, rows, total.columns(panel));
    });
  }
}

}  // namespace lstm_jax
