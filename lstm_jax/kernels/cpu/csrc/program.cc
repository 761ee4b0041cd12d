#include "program.h"

#include "memory.h"

namespace lstm_jax {
namespace {

constexpr Index kNamedKinds = static_cast<Index>(Kind::kGroupwise);

class Reader {
 public:
  Reader(const int32_t* code, Index length) : next_(code), end_(code + length) {}

  bool finished() const { return next_ == end_; }

  Index number() {
    require(!finished(), "the program is cut short");
    require(*next_ >= 0, "the program holds a negative number");
    return *next_++;
  }

  // A count, then that many items.
  template <typename Read>
  auto list(const Read& read) {
    std::vector<decltype(read())> items;
    for (Index left = number(); left > 0; --left) items.push_back(read());
    return items;
  }

  Place place() {
    const Index space = number();
    require(space < kSpaces, "the program names an unknown space");
    return {static_cast<Space>(space), number()};
  }

  Operand operand() {
    const Index flags = number();
    return {bool(flags & 1), bool(flags & 2), place()};
  }

  Instruction instruction(const Routines& routines) {
    const Index code = number();
    Instruction read{Kind::kElementwise,
                     place(),
                     number(),
                     number(),
                     number(),
                     {operand(), operand(), operand()},
                     nullptr,
                     nullptr};
    const Index groupwise = code - kNamedKinds, elementwise = groupwise - routines.groupwise_count;
    require(elementwise < routines.elementwise_count, "the program names an unknown operation");
    if (groupwise < 0) {
      read.kind = static_cast<Kind>(code);
    } else if (elementwise < 0) {
      read.kind = Kind::kGroupwise;
      read.groupwise = routines.groupwise + groupwise;
    } else {
      read.elementwise = routines.elementwise + elementwise;
    }
    return read;
  }

 private:
  const int32_t *next_, *end_;
};

struct Checker {
  const Program& program;
  Index vectors_width;
  const std::vector<MatrixShape>& matrices;

  // Routines run on to the end of a vector, so that much must lie inside too.
  static void within(Index offset, Index width, Index limit) {
    require(offset + width + kPadding <= limit, "the program reaches outside its memory");
  }
  void readable(Place place, Index width) const {
    const Index limits[kSpaces] = {program.scratch_width, program.saved_width, vectors_width};
    within(place.offset, width, limits[place.space]);
  }
  void writable(Place place, Index width) const {
    require(place.space != kConstants, "the program writes to a constant");
    readable(place, width);
  }

  void any(const Operand& operand, Index width) const {
    require(operand.present, "an instruction lacks an operand");
    readable(operand.place, operand.splat ? 1 : width);
  }
  void dense(const Operand& operand, Index width) const {
    require(!operand.splat, "an instruction cannot take a splat");
    any(operand, width);
  }

  void check(const Instruction& instruction) const {
    const auto& [kind, result, width, size, index, operands, elementwise, groupwise] = instruction;
    require(width > 0, "an instruction has no width");
    switch (kind) {
      case Kind::kMatmul:
      case Kind::kMatmulByTranspose: {
        require(index < Index(matrices.size()), "the program names a missing matrix");
        const auto [rows, columns] = matrices[index];
        const bool plain = kind == Kind::kMatmul;
        require(size > 0 && rows == (plain ? size : width) && columns == (plain ? width : size),
                "a matrix has the wrong shape");
        dense(operands[0], size);
        if (operands[1].present) dense(operands[1], width);
        return writable(result, width);
      }
      case Kind::kFill:
        dense(operands[0], 1);
        return writable(result, width);
      case Kind::kGather:
        require(index + width <= Index(program.table.size()), "a gather overruns its table");
        for (Index i = 0; i < width; ++i) {
          require(program.table[index + i] < size, "a gather overruns its source");
        }
        dense(operands[0], size);
        return writable(result, width);
      case Kind::kSumRows:
        dense(operands[0], width);
        return within(index, width, program.sums_width);
      case Kind::kLogLeft:
      case Kind::kLogRight:
        ledger(index, kind == Kind::kLogRight);
        require(program.ledgers[index].width == width, "a ledger has the wrong width");
        return dense(operands[0], width);
      case Kind::kGroupwise:
        require(size > 0, "a group is empty");
        dense(operands[0], width * size);
        return writable(result, groupwise->reduces ? width : width * size);
      case Kind::kElementwise:
        for (int i = 0; i < elementwise->arity; ++i) any(operands[i], width);
        return writable(result, width);
    }
  }

  void ledger(Index index, bool right) const {
    require(index < Index(program.ledgers.size()) && program.ledgers[index].right == right,
            "the program names a missing ledger");
  }
};

}  // namespace

Program::Program(const int32_t* code, Index length, const Routines& routines, Index vectors_width,
                 const std::vector<MatrixShape>& matrices) {
  const Checker checker{*this, vectors_width, matrices};
  Reader reader(code, length);
  scratch_width = reader.number();
  saved_width = reader.number();
  sums_width = reader.number();
  for (auto* ports : {&state_in, &state_out, &inputs, &outputs, &input_gradients}) {
    *ports = reader.list([&] { return Port{reader.place(), reader.number()}; });
    for (const Port& port : *ports) checker.writable(port.place, port.width);
  }
  table = reader.list([&] { return reader.number(); });
  ledgers = reader.list([&] { return Ledger{reader.number(), reader.number() != 0}; });
  outer_products = reader.list([&] { return OuterProduct{reader.number(), reader.number()}; });
  instructions = reader.list([&] { return reader.instruction(routines); });
  require(reader.finished(), "the program runs on past its end");

  for (const Instruction& instruction : instructions) checker.check(instruction);
  for (const auto [left, right] : outer_products) {
    checker.ledger(left, false);
    checker.ledger(right, true);
  }
  require(state_in.size() == state_out.size(), "a step must keep its state's structure");
  for (size_t i = 0; i < state_in.size(); ++i) {
    require(state_in[i].width == state_out[i].width, "a step must keep its state's shape");
  }
}

Index Program::cost() const {
  constexpr Index kPerElementwise = 8;
  Index total = 1;
  for (const Instruction& instruction : instructions) {
    const bool matmul = instruction.kind <= Kind::kMatmulByTranspose;
    total += divide_up(instruction.width, kPadding) * (matmul ? instruction.size : kPerElementwise);
  }
  for (const auto [left, right] : outer_products) {
    total += ledgers[left].width * divide_up(ledgers[right].width, kPadding);
  }
  return total;
}

Index Program::size_of(OuterProduct outer) const {
  return product(ledgers[outer.left].width, ledgers[outer.right].width);
}

Index total_width(const std::vector<Port>& ports) {
  Index total = 0;
  for (const Port& port : ports) total += port.width;
  return total;
}

std::string operation_names(const Routines& routines) {
  std::string names = "matmul matmul_by_transpose fill gather sum_rows log_left log_right";
  for (int i = 0; i < routines.groupwise_count; ++i) (names += ' ') += routines.groupwise[i].name;
  for (int i = 0; i < routines.elementwise_count; ++i) {
    (names += ' ') += routines.elementwise[i].name;
  }
  return names;
}

}  // namespace lstm_jax
