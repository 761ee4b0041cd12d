"""Event files, held against those that tensorboardX writes."""

import struct
import time
from pathlib import Path

from tensorboardX import SummaryWriter
from tensorboardX.proto.event_pb2 import Event

from lstm_jax.run.show.terminal import tensorboard_log


def records(folder):
    """Each with its length and both checksums."""
    (content,), found = map(Path.read_bytes, Path(folder).iterdir()), []
    while content:
        end = 16 + struct.unpack("<Q", content[:8])[0]
        found, content = [*found, content[:end]], content[end:]
    return found


def test_a_log_has_the_bytes_of_a_summary_writer(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    tensorboard_log(Path("own"), 4)({"step": 6, "loss": 0.5, "validation": {"mse": 2.0}})
    with SummaryWriter("peer", purge_step=5) as writer:
        writer.add_scalar("loss", 0.5, 6)
        writer.add_scalar("validation/mse", 2.0, 6)
    own = records("own")
    assert own == records("peer")[-4:]
    assert [Event.FromString(record[12:-4]).step for record in own] == [5, 5, 6, 6]
