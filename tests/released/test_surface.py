"""A program written against a release keeps working."""

import pytest
import surface

pytest.importorskip("flax.nnx", exc_type=ImportError)


def test_no_public_name_argument_flag_or_key_has_gone():
    assert not surface.lacking(surface.recorded(), surface.current())


def test_nothing_became_public_by_accident():
    new = surface.lacking(surface.current(), surface.recorded())
    assert not new, "to promise these, run tests/released/surface.py"


def test_a_moved_argument_and_a_lost_flag_are_noticed(monkeypatch):
    monkeypatch.setattr(surface.lj, "load_run", lambda seed, path: None)
    monkeypatch.setattr(surface.app, "registered_commands", surface.app.registered_commands[1:])
    gone = surface.lacking(surface.recorded(), surface.current())
    assert "0 path" in gone["lj.load_run()"] and "--resume" in gone["lstm-jax train"]
