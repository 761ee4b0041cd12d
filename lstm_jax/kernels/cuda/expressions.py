"""Elementwise nodes as C++. They are computed in registers, wherever an element is needed."""

from collections.abc import Sequence
from typing import NamedTuple

from lstm_jax.kernels.graph.nodes import Node, View

_LIBRARY = ("floor", "ceil", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "tanh", "erf", "erfc")
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
FORMS = {
    **{name: f"{name}f({{}})" for name in (*_LIBRARY, "sin", "cos")},
    **{name: f"{{}} {sign} {{}}" for name, sign in _ARITHMETIC.items()},
    **{name: f"float({{}} {sign} {{}})" for name, sign in _COMPARISONS.items()},
    "copy": "{}",
    "fill": "{}",
    "neg": "-{}",
    "abs": "fabsf({})",
    "sign": "{0} > 0 ? 1.f : {0} < 0 ? -1.f : {0}",
    "round": "rintf({})",
    "logistic": "1 / (1 + expf(-{}))",
    "is_finite": "float(fabsf({}) < infinity())",
    "not": "1 - {}",
    "pow": "powf({}, {})",
    "max": "Max::of({}, {})",
    "min": "Min::of({}, {})",
    "clamp": "Min::of(Max::of({1}, {0}), {2})",
    "select_n": "{0} != 0 ? {2} : {1}",
    "logistic_slope": "{1} * ({0} * (1 - {0}))",
    "tanh_slope": "{1} * ((1 + {0}) * (1 - {0}))",
}


class Element(NamedTuple):
    """A node's element at `offset`, counted from the loop's index `j` if it is `moving`."""

    node: Node
    offset: int
    moving: bool

    @classmethod
    def of(cls, view: View, offset: int = 0, moving: bool = True) -> "Element":
        if view.splat or view.width == 1:
            return cls(view.node, view.offset, False)
        return cls(view.node, view.offset + offset, moving)

    @property
    def operands(self) -> list["Element"]:
        return [Element.of(view, self.offset, self.moving) for view in self.node.operands]


def statements(views: Sequence[View], loads: dict[Node, str]) -> tuple[list[str], list[str]]:
    """The lines that compute element `j` of each view, and the variable that each ends up in.

    `loads` has the form of each node that is in memory, with a gap for the index.
    """
    results = [Element.of(view) for view in views]
    needed, pending = set(), list(results)
    while pending:
        if (element := pending.pop()) not in needed:
            needed.add(element)
            pending.extend([] if element.node in loads else element.operands)

    lines: list[str] = []
    names: dict[Element, str] = {}
    for element in sorted(needed, key=lambda own: (own.node.address, own.offset, own.moving)):
        node, offset, moving = element
        if node in loads:
            form = loads[node].format(f"j + {offset}" if moving else str(offset))
        else:
            form = FORMS[node.operation].format(*map(names.get, element.operands))
        names[element] = f"v{len(names)}"
        lines.append(f"const float {names[element]} = {form};")
    return lines, [names[element] for element in results]
