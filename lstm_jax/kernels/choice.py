"""What a backend says of a call to `unroll`: what stops it, how it would run, and if that pays."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax

from lstm_jax.core.scan import Loop, Operands
from lstm_jax.core.types import State
from lstm_jax.kernels import native
from lstm_jax.kernels.call import Target
from lstm_jax.kernels.graph.kernel import Kernel


@dataclasses.dataclass(frozen=True)
class Choice:
    """A way to run a loop: `runner(loop, *arguments, operands)`. Compiled code is keyed on it."""

    name: str
    runner: Callable[..., tuple[State, Any]]
    arguments: tuple[Any, ...] = ()

    def run(self, loop: Loop, operands: Operands) -> tuple[State, Any]:
        """Returns the final state and the outputs."""
        with jax.named_scope(f"unroll_on_{self.name}"):
            return self.runner(loop, *self.arguments, operands)


class Candidate(abc.ABC):
    """A backend, as an entry in a platform's list. It is asked on every call, so must be quick."""

    name: ClassVar[str]

    @abc.abstractmethod
    def offer(self, loop: Loop, operands: Operands) -> Choice | str:
        """How it would run this loop, or what stops it."""

    def if_it_pays(self, loop: Loop, operands: Operands) -> Choice | None:
        """Its offer, if that is likely to beat the backends that follow it in the list."""
        offer = self.offer(loop, operands)
        return offer if isinstance(offer, Choice) else None


class Native(Candidate):
    """The kernel generated from the step, on one kind of processor."""

    name = "native"

    @abc.abstractmethod
    def problem(self) -> str | None:
        """Why no kernel at all can run. It is asked before one is derived."""

    @abc.abstractmethod
    def target(self, loop: Loop, operands: Operands, kernel: Kernel) -> Target | str:
        """What runs this kernel, or why nothing does."""

    @abc.abstractmethod
    def pays(self, loop: Loop, operands: Operands, kernel: Kernel, target: Target) -> bool:
        """Whether "auto" should take it."""

    def offer(self, loop: Loop, operands: Operands) -> Choice | str:
        kernel = self.problem() or native.find_kernel(loop, operands)
        if isinstance(kernel, str):
            return kernel
        target = self.target(loop, operands, kernel)
        return (
            target if isinstance(target, str) else Choice(self.name, native.run, (kernel, target))
        )

    def if_it_pays(self, loop: Loop, operands: Operands) -> Choice | None:
        choice = super().if_it_pays(loop, operands)
        return choice if choice and self.pays(loop, operands, *choice.arguments) else None
