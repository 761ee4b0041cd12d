"""The arithmetic that cells share, and with it the precision policy."""

import functools
import math
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

CellActivation = Literal["tanh", "relu", "sigmoid", "identity"]
GateActivation = Literal["sigmoid", "hard_sigmoid", "steep_hard_sigmoid"]
GATE_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": jax.nn.sigmoid,
    "hard_sigmoid": lambda value: jnp.clip(value / 6 + 0.5, 0, 1),
    "steep_hard_sigmoid": lambda value: jnp.clip(0.2 * value + 0.5, 0, 1),
}
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    **GATE_ACTIVATIONS,
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "identity": lambda value: value,
}


def dense(x: Float[Array, "*batch d"], kernel: Float[Array, "d h"]) -> Float[Array, "*batch h"]:
    """`x @ kernel`. A 16-bit kernel multiplies in 16 bits and sums in float32.

    Gates and states therefore stay in float32: in bfloat16, sigmoid(6) is 1 and 256 + 1 is 256.
    """
    if x.shape[-1:] != kernel.shape[:1]:
        raise ValueError(
            f"expected an array of shape (..., {kernel.shape[0]}) to match a kernel of shape "
            f"{kernel.shape}; got {x.shape}"
        )
    if narrows(kernel, x):
        return jnp.matmul(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)
    return jnp.matmul(x, kernel)


def narrows(kernel: Array, x: Array) -> bool:
    """Whether their product is in 16 bits, of which there is no complex type."""
    return kernel.dtype.itemsize < 4 and not jnp.iscomplexobj(x)


def affine(params: dict[str, Array], x: Array, h: Array) -> Array:
    """`W x + R h + b`, the pre-activations of most cells' gates."""
    return dense(x, params["input_kernel"]) + params["bias"] + dense(h, params["recurrent_kernel"])


def convolve(x: Array, kernel: Array) -> Array:
    """Slides `kernel`, `(*size, d, h)`, over `x`, `(*batch, *space, d)`, padding with zeros.

    The space keeps its shape, and the precision is that of `dense`.
    """
    axes = kernel.ndim - 2
    if x.ndim <= axes or x.shape[-1] != kernel.shape[-2]:
        raise ValueError(
            f"expected an array of {axes} axes of space and then {kernel.shape[-2]} channels to "
            f"match a kernel of shape {kernel.shape}; got {x.shape}"
        )
    # Inside a loop, XLA's CPU backend is several times slower at a convolution's gradient.
    return (_convolve_by_taps if jax.default_backend() == "cpu" else _convolve_whole)(x, kernel)


def one_product(*_: object, **__: object) -> bool:
    """A checkpoint policy that saves nothing. It also marks its function as a single product."""
    return False


@functools.partial(jax.checkpoint, policy=one_product)
def _convolve_by_taps(x: Array, kernel: Array) -> Array:
    sizes = kernel.shape[:-2]
    space = x.shape[-len(sizes) - 1 : -1]
    margins = [((size - 1) // 2, size // 2) for size in sizes]
    padded = jnp.pad(x, [(0, 0)] * (x.ndim - len(sizes) - 1) + margins + [(0, 0)])

    def product(tap: tuple[int, ...]) -> Array:
        window = (slice(start, start + size) for start, size in zip(tap, space, strict=True))
        return dense(padded[..., *window, :].reshape(-1, x.shape[-1]), kernel[tap])

    total = functools.reduce(jnp.add, map(product, np.ndindex(sizes)))
    return total.reshape(*x.shape[:-1], kernel.shape[-1])


def _convolve_whole(x: Array, kernel: Array) -> Array:
    axes = kernel.ndim - 2
    if narrows(kernel, x):
        x = x.astype(kernel.dtype)
    # Widened beforehand, since JAX cannot differentiate a convolution that widens its result.
    dtype = jnp.result_type(x, kernel, jnp.float32)
    image_shape, space = x.shape[-axes - 1 :], "DHW"[-axes:]
    images = x.astype(dtype).reshape(math.prod(x.shape[: -axes - 1]), *image_shape)
    layout = (f"N{space}C", f"{space}IO", f"N{space}C")
    result = jax.lax.conv_general_dilated(
        images, kernel.astype(dtype), (1,) * axes, "SAME", dimension_numbers=layout
    )
    return result.reshape(*x.shape[:-1], kernel.shape[-1])
