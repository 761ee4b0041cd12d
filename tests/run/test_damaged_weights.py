import io
from pathlib import Path

import numpy as np
import pytest

from lstm_jax.data.npz import read_npz
from lstm_jax.interop import files
from lstm_jax.run.store import weights as loading


@pytest.mark.parametrize(
    "read",
    [read_npz, loading.read_arrays, lambda path: files.read_arrays(path, lambda name: True)],
    ids=["data", "run", "import"],
)
def test_a_header_that_shifts_a_large_array_is_refused(read):
    content = io.BytesIO()
    np.savez(content, kernel=np.ones((64, 256), "float32"), feature_shape=np.array([3]))
    damaged = bytearray(content.getvalue())
    Path("a.npz").write_bytes(damaged)
    read(Path("a.npz"))
    damaged[damaged.index(b"\x93NUMPY") + 8] -= 4  # The header's length.
    Path("a.npz").write_bytes(damaged)
    with pytest.raises(ValueError, match=r"a\.npz.*(checksum|CRC)"):
        read(Path("a.npz"))
