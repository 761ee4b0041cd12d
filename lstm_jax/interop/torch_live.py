"""Running a copy of a PyTorch module, to see what it computes."""

import contextlib
import copy
import functools
import inspect
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found,unused-ignore]
from torch.nn import functional  # type: ignore[import-not-found,unused-ignore]

from lstm_jax.interop import plain
from lstm_jax.interop.recording import Recording, Refusal, other_arguments, recorded
from lstm_jax.interop.torch_weights import layers_at
from lstm_jax.interop.weights import Weights

_RECURRENT = {torch.lstm: None, torch.gru: None, torch.rnn_tanh: "tanh", torch.rnn_relu: "relu"}
_CELLS = torch.lstm_cell, torch.gru_cell, torch.rnn_tanh_cell, torch.rnn_relu_cell
_NORMS = functional.layer_norm, functional.rms_norm, functional.batch_norm
_DROPOUT = functional.dropout, functional.dropout1d, functional.dropout2d, functional.alpha_dropout


class Live:
    """Each run is of a new copy, so that the user's module stays as it is."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self._device = next((own.device for own in module.parameters()), "cpu")

    def recording(self, activation: str | None) -> Recording | Exception:
        def sizes(*names: str) -> list[int]:
            parts = list(self._module.modules())
            return [getattr(part, name) for part in parts for name in names if hasattr(part, name)]

        run = functools.partial(self._record, activation)
        return recorded(run, sizes("num_embeddings"), sizes("input_size", "in_features"))

    def run(self, xs: np.ndarray) -> list[np.ndarray]:
        """The tensors that it returns."""
        return self._outputs(self._fresh(), xs, contextlib.nullcontext())

    def remembers(self, xs: np.ndarray) -> bool:
        """Whether a call leaves a state behind for the next."""
        module = self._fresh()
        first, second = (self._outputs(module, xs, contextlib.nullcontext())[0] for _ in range(2))
        return not np.allclose(first, second, 1e-4, 1e-6, equal_nan=True)

    def _fresh(self) -> Any:
        """In float32 and in evaluation mode."""
        # Pruning and weight norm leave computed tensors behind, which refuse to be copied.
        held = (own for part in self._module.modules() for own in vars(part).values())
        computed = {
            id(tensor): tensor.detach().clone()
            for own in held
            for tensor in (own if isinstance(own, list | tuple) else [own])
            if isinstance(tensor, torch.Tensor) and not tensor.is_leaf
        }
        with torch.no_grad():
            return copy.deepcopy(self._module, computed).float().eval()

    def _record(self, activation: str | None, recording: Recording) -> list[np.ndarray]:
        module = self._fresh()
        watcher = _Watcher(recording, activation)
        for name, part in module.named_modules():
            if not isinstance(part, torch.jit.ScriptModule) and "parametrizations" not in name:
                part.register_forward_pre_hook(functools.partial(watcher.enter, name))
                part.register_forward_hook(watcher.leave)
        return self._outputs(module, recording.inputs, watcher)

    def _outputs(self, module: Any, xs: np.ndarray, mode: Any) -> list[np.ndarray]:
        inputs = torch.tensor(xs, device=self._device)
        inputs = inputs if inputs.is_floating_point() else inputs.long()
        batch_first = all(getattr(part, "batch_first", True) for part in module.modules())
        rows, steps = xs.shape[:2] if batch_first else xs.shape[1::-1]
        forward, others = getattr(module, "_orig_mod", module).forward, {}
        if inspect.ismethod(forward):
            others = other_arguments(forward, torch.full((rows,), steps))
        quiet = warnings.catch_warnings(action="ignore")  # Of a call that the user did not make.
        with torch.no_grad(), torch.random.fork_rng([]), _uncompiled(), quiet, mode:
            outputs = module(inputs, **others)
        outputs = list(outputs.values()) if isinstance(outputs, dict) else outputs
        every = outputs if isinstance(outputs, tuple | list) else [outputs]
        return [_array(own) for own in every if isinstance(own, torch.Tensor)]


@contextlib.contextmanager
def _uncompiled() -> Iterator[None]:
    compiling = "torch._dynamo" in sys.modules  # It takes seconds to import.
    with torch.compiler.set_stance("force_eager") if compiling else contextlib.nullcontext():
        yield


class _Watcher(torch.overrides.TorchFunctionMode):
    """Notes layers where they become functions, whose weights are the ones that take effect."""

    def __init__(self, recording: Recording, activation: str | None) -> None:
        super().__init__()
        self._recording, self._activation = recording, activation
        self._within: list[tuple[str, Any]] = []

    def enter(self, name: str, module: Any, arguments: tuple[Any, ...]) -> Any:
        """A member of a `Sequential` reads only its input, so it can be recognised on its own."""
        member = bool(self._within) and isinstance(self._within[-1][1], torch.nn.Sequential)
        self._within.append((name, module))
        x = arguments[0] if len(arguments) == 1 else None
        if member and isinstance(x, torch.Tensor) and x.is_floating_point():
            return x.new_tensor(self._recording.note(name, [], _array(x), x.shape[-1]))
        return None

    def leave(self, *_: Any) -> None:
        self._within.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _CELLS:
            raise NotImplementedError("it calls a cell step by step")
        kwargs = kwargs or {}
        real = func(*args, **kwargs)  # It checks the shapes.
        name, module = self._within[-1] if self._within else ("", None)
        owners = [f"{name}." if name else ""]
        name = name or type(module).__name__
        if func in _RECURRENT:
            return self._recurrent(name, owners[0], _RECURRENT[func], args, real)
        if func is functional.linear:
            given = dict(zip(("input", "weight", "bias"), args, strict=False)) | kwargs
        elif func in (functional.embedding, *_NORMS, *_DROPOUT):
            bound = inspect.signature(func).bind(*args, **kwargs)
            bound.apply_defaults()
            given = bound.arguments
        else:
            return real
        own: Any = {k: _array(v) if isinstance(v, torch.Tensor) else v for k, v in given.items()}
        x, axis = own["input"], 1 if func is functional.batch_norm else -1
        weight, bias, epsilon = own.get("weight"), own.get("bias"), own.get("eps")
        if func in _DROPOUT:
            return real.new_tensor(self._recording.note(name, [], x, x.shape[-1], dropout=own["p"]))
        if func is functional.embedding:
            # Looking a row up applies `max_norm` to it.
            tokens = torch.arange(len(given["weight"]), device=real.device)
            part, x = plain.embedding(name, _array(func(**given | {"input": tokens}))), x[..., None]
        elif func is functional.linear:
            part = plain.dense(name, own["weight"].T, bias)
        elif func is functional.batch_norm and not own["training"]:
            moments = own["running_mean"], own["running_var"]
            part = plain.batch_norm(name, own["eps"], *moments, weight, bias)
        elif len(own.get("normalized_shape", ())) == 1:
            epsilon = float(np.finfo(np.float32).eps) if epsilon is None else epsilon
            part = plain.layer_norm(name, epsilon, weight, bias, func is functional.layer_norm)
        else:
            raise Refusal(f"{name!r} takes its statistics over the batch or over time")
        if not all(np.isfinite(array).all() for array in part.params.values()):
            raise Refusal(f"the weights of {name!r} are not finite")
        owners *= weight is not None or func is functional.batch_norm
        seen = np.moveaxis(x, axis, -1)
        ys = self._recording.note(name, [part], seen, real.shape[axis], owners=owners)
        return real.new_tensor(np.moveaxis(ys, -1, axis))

    def _recurrent(self, name: str, path: str, shown: str | None, args: Any, real: Any) -> Any:
        packed = not isinstance(args[3], bool)
        state, flat, biased, count, rate, _, both = args[1 + packed : 8 + packed]
        x, time_major = _array(args[0]), packed or not args[8]
        if packed:
            if args[1][0] != args[1][-1]:
                raise Refusal(f"it finds the lengths for {name!r} in its inputs")
            x = x.reshape(len(args[1]), -1, x.shape[-1])
        ends = [f"_l{i}{end}" for i in range(count) for end in ("", "_reverse")[: 1 + both]]
        kinds = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * biased, "weight_hr"]
        names = [path + kind + end for end in ends for kind in kinds[: len(flat) // len(ends)]]
        try:
            weights = Weights(dict(zip(names, flat, strict=True)), None)
            layers = layers_at(weights, path, self._activation, shown)
        except ValueError as error:
            raise Refusal(error) from error
        ys = self._recording.note(
            name,
            layers,
            x.swapaxes(0, 1) if time_major else x,
            real[0].shape[-1],
            owners=[path],
            dropout=rate * (count > 1),
            started=any(
                own.any() for own in (state if isinstance(state, tuple | list) else [state])
            ),
            time_major=not getattr(self._within[-1][1], "batch_first", True),
        )
        h, *others = (self._recording.probe(tuple(own.shape)) for own in real[1:])
        width = h.shape[-1]
        h[-1 - both] = ys[:, -1, :width]
        if both:
            h[-1] = ys[:, 0, width:]
            self._recording.amend(ends=np.concatenate(list(h[-2:]), -1))
        ys = (ys.swapaxes(0, 1) if time_major else ys).reshape(real[0].shape)
        return tuple(real[0].new_tensor(np.ascontiguousarray(own)) for own in (ys, h, *others))


def _array(tensor: Any) -> np.ndarray:
    return np.array(tensor.detach().cpu().numpy())
