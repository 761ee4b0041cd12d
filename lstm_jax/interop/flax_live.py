"""Running a copy of a Flax module, to see what it computes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen

from lstm_jax.interop import plain
from lstm_jax.interop.agreement import TOLERANCE
from lstm_jax.interop.flax_weights import SETTINGS, merge_of, read_cell
from lstm_jax.interop.layers import Direction, Layer
from lstm_jax.interop.named import read_plain
from lstm_jax.interop.recording import Recording, Refusal, other_arguments, recorded
from lstm_jax.interop.weights import Weights

_RECURRENT = "RNN", "Bidirectional"
_NORMS = "LayerNorm", "RMSNorm", "BatchNorm"
_KNOWN = (*_RECURRENT, *_NORMS, "Dense", "Linear", "Embed", "Dropout", "Sequential")


class Live:
    """A bound linen module or an NNX module, in evaluation mode. The user's stays as it is.

    Attributes:
        tolerance: What its rounding may come to, once it has been recorded.
    """

    def __init__(self, module: Any, activation: str | None, gate_activation: str | None) -> None:
        self._module, self._told = module, (activation, gate_activation)
        self._paths: dict[int, tuple[Any, ...]] = {}
        self.tolerance = TOLERANCE

    def recording(self, params: Any) -> Recording | Exception:
        def rows(name: str) -> list[int]:
            leaves = jax.tree.leaves_with_path(params)
            return [len(own) for path, own in leaves if getattr(path[-1], "key", None) == name]

        return recorded(lambda own: self.run(own.inputs, own), rows("embedding"), rows("kernel"))

    def run(self, xs: np.ndarray, recording: Recording | None = None) -> list[np.ndarray]:
        """The arrays that it returns. Flax puts a carry first, so these are in reverse."""
        lengths = jnp.full(len(xs), xs.shape[1])
        others = other_arguments(self._module.__call__, lengths)
        call = self._in_linen if isinstance(self._module, linen.Module) else self._in_nnx
        with jax.default_matmul_precision("highest"):
            outputs = call(recording, jnp.asarray(xs), others)
        outputs = list(outputs.values()) if isinstance(outputs, dict) else outputs
        every = outputs[::-1] if isinstance(outputs, tuple | list) else [outputs]
        return [np.asarray(own, np.float32) for own in every if hasattr(own, "shape")]

    def _in_linen(self, recording: Recording | None, xs: Any, others: dict[str, Any]) -> Any:
        def intercept(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
            module, method = context.module, context.method_name
            if _kind(module) == "BatchNorm" and method == "__call__":
                # Flax refuses to be told twice. This is the clone that `apply` made.
                object.__setattr__(module, "use_running_average", None)
                args, kwargs = args[:1], {"use_running_average": True}
            return self._called(recording, module, method, call, *args, **kwargs)

        module, variables = self._module.unbind()
        with linen.intercept_methods(intercept):
            return module.apply(variables, xs, **others)

    def _in_nnx(self, recording: Recording | None, xs: Any, others: dict[str, Any]) -> Any:
        from flax import nnx

        def watched(original: Any) -> Any:
            @functools.wraps(original)
            def method(module: Any, /, *args: Any, **kwargs: Any) -> Any:
                call = functools.partial(original, module)
                return self._called(recording, module, original.__name__, call, *args, **kwargs)

            return method

        copy = nnx.clone(self._module)
        copy.eval()
        nodes = list(nnx.iter_graph(copy)) if recording else []
        self._paths = {id(node): path for path, node in nodes}
        for _, node in nodes:
            if _kind(node):  # NNX has no interceptors, so each layer of the copy gets a subclass.
                own: Any = type(node)
                names = [name for name in ("__call__", "attend") if hasattr(own, name)]
                methods = {name: watched(getattr(own, name)) for name in names}
                object.__setattr__(node, "__class__", type(own)(own.__name__, (own,), methods))
        return copy(xs, **others)

    def _called(
        self,
        recording: Recording | None,
        module: Any,
        method: str,
        call: Any,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        kind = _kind(module) if method in ("__call__", "attend") else None
        if kind == "Dropout" and recording is None:
            return args[0]
        if kind is None or recording is None:
            return call(*args, **kwargs)
        if kind == "Sequential":
            return self._in_turn(recording, module, *args, **kwargs)
        x = np.asarray(args[0] if args else kwargs["inputs"])
        x = x if x.dtype.kind in "iu" else x.astype(np.float32)
        try:
            if kind in _RECURRENT:
                return self._recurrent(recording, module, x, kwargs)
            return jnp.asarray(self._plain(recording, module, method, x))
        except ValueError as error:
            rolled = [getattr(module, name, module) for name in ("forward_rnn", "backward_rnn")]
            owners = [self._path(getattr(own, "cell", own)) for own in rolled]
            raise Refusal(error, owners) from error

    def _in_turn(self, recording: Recording, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A member of a `Sequential` reads only its input, so it can be recognised on its own."""
        first, *others = module.layers
        value = first(*args, **kwargs)
        for index, layer in enumerate(others, 1):
            if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jnp.floating):
                name, seen = f"{self._path(module)}layers[{index}]", np.asarray(value, np.float32)
                value = jnp.asarray(recording.note(name, [], seen, seen.shape[-1]))
            if isinstance(value, dict):
                value = layer(**value)
            else:
                value = layer(*value) if isinstance(value, tuple) else layer(value)
        return value

    def _plain(self, recording: Recording, module: Any, method: str, x: np.ndarray) -> np.ndarray:
        kind, path, width = _kind(module), self._path(module), x.shape[-1]
        if kind == "Dropout":
            return recording.note(path, [], x, width, dropout=module.rate)
        weights = self._weights(module)
        if kind in _NORMS:
            settings = ["axis"] if kind == "BatchNorm" else ["reduction_axes", "feature_axes"]
            if any(np.any(np.mod(getattr(module, n), x.ndim) != x.ndim - 1) for n in settings):
                raise ValueError(f"{path!r} normalises an axis other than the features")
            scale, bias, mean, variance = (
                weights.take(path + name, None) if weights and path + name in weights else None
                for name in ("scale", "bias", "mean", "var")
            )
            part = (
                plain.batch_norm(path, module.epsilon, mean, variance, scale, bias)
                if kind == "BatchNorm"
                else plain.layer_norm(path, module.epsilon, scale, bias, kind == "LayerNorm")
            )
        else:
            part = read_plain(weights, path, "embedding", "kernel", "bias")
            if method == "attend":
                part = plain.dense(path, part.params["table"].T, None)
            width = part.model.features
            if "kernel" in part.params:
                _require_width(path, part.params["kernel"], x)
            elif x.dtype.kind == "f":
                raise TypeError(f"{path!r} reads tokens")
            else:
                x = x[..., None]
        return recording.note(path, [part], x, width, owners=[path] if weights else [])

    def _recurrent(self, recording: Recording, module: Any, x: np.ndarray, kwargs: Any) -> Any:
        def setting(name: str) -> Any:
            return getattr(module, name) if kwargs.get(name) is None else kwargs[name]

        both = _kind(module) == "Bidirectional"
        rolled = [module.forward_rnn, module.backward_rnn] if both else [module]
        if any(_kind(own) != "RNN" for own in rolled):
            raise ValueError(f"a direction of {self._path(module)!r} is not Flax's RNN")
        paths = [self._path(own.cell) for own in rolled]
        if not both and setting("reverse"):
            raise ValueError(f"{paths[0]!r} runs backwards")
        directions = [self._direction(own.cell) for own in rolled]
        _require_width(paths[0], directions[0].params["input_kernel"], x)
        if x.ndim != 3:
            raise ValueError(f"{paths[0]!r} reads {x.ndim} axes, and not batch, time and features")
        x = x.swapaxes(0, 1) if setting("time_major") else x
        if kwargs.get("seq_lengths") is not None and len(np.unique(kwargs["seq_lengths"])) > 1:
            raise ValueError(f"it finds the lengths for {paths[0]!r} in its inputs")
        merge = merge_of(paths[0], module.merge_fn if both else None)
        widths = [own.cell.features for own in directions]
        ys = recording.note(
            paths[0],
            [Layer(paths[0], directions, merge)],
            x,
            widths[0] if merge == "sum" else sum(widths),
            owners=list(dict.fromkeys(paths)),
            started=any(np.any(own) for own in jax.tree.leaves(kwargs.get("initial_carry"))),
            time_major=setting("time_major"),
        )
        ends = [ys[:, -1]]
        if both:
            ends = [ys[:, -1, : widths[0]], ys[:, 0, -widths[1] :]]
            if merge == "sum":  # Its outputs do not show either direction.
                ends = [recording.probe(end.shape) for end in ends]
            recording.amend(ends=np.asarray(module.merge_fn(*ends)))
        carries = tuple(
            (recording.probe(h.shape), h) if own.kind == "LSTM" else h
            for own, h in zip(directions, ends, strict=True)
        )
        ys = ys.swapaxes(0, 1) if setting("time_major") else ys
        outputs = (carries if both else carries[0], ys) if setting("return_carry") else ys
        return jax.tree.map(jnp.asarray, outputs)

    def _direction(self, cell: Any) -> Direction:
        path = self._path(cell)
        if _maker(cell) not in ("LSTMCell", "OptimizedLSTMCell", "GRUCell", "SimpleCell"):
            raise ValueError(f"cannot import {path!r}, which is a {type(cell).__name__}")
        attributes = {name: getattr(cell, name) for name in SETTINGS if hasattr(cell, name)}
        return read_cell(self._weights(cell), path, "/", attributes, *self._told)

    def _path(self, module: Any) -> str:
        path = module.path if isinstance(module, linen.Module) else self._paths[id(module)]
        return "".join(f"{key}/" for key in path)

    def _weights(self, module: Any) -> Any:
        """Under their whole names, or None if it has none."""
        if isinstance(module, linen.Module):
            own = {**module.variables.get("params", {}), **module.variables.get("batch_stats", {})}
            own = linen.meta.unbox(own)
        else:
            from flax import nnx

            own = nnx.to_pure_dict(nnx.state(module, nnx.Any(nnx.Param, nnx.BatchStat)))
        own = {self._path(module) + key: value for key, value in own.items() if value is not None}
        if module.dtype is not None:
            self.tolerance = max(self.tolerance, 16 * float(jnp.finfo(module.dtype).eps))
        return Weights.read(own, None, "/") if own else None


def _maker(module: Any) -> str | None:
    """The name of Flax's own class that defines its call, if one does."""
    call: Callable[..., Any] = type(module).__call__
    is_flaxs = getattr(call, "__module__", "").startswith("flax.")
    return call.__qualname__.partition(".")[0] if is_flaxs else None


def _kind(module: Any) -> str | None:
    return name if (name := _maker(module)) in _KNOWN else None


def _require_width(path: str, kernel: np.ndarray, x: np.ndarray) -> None:
    """No `ValueError`, since it is the inputs that were guessed wrongly."""
    if x.dtype.kind != "f" or x.shape[-1] != len(kernel):
        raise TypeError(f"{path!r} reads {len(kernel)} features, and got {x.dtype}{x.shape}")
