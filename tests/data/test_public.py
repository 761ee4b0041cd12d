"""Downloads, from a server of the test's own."""

import functools
import hashlib
import http.server
import re
import threading

import pytest

from lstm_jax.data import public
from lstm_jax.data.location import find_data

CONTENT = b"Month,Passengers\n1949-01,112\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The served copy of `series/a.csv`."""
    source = {"repository": "owner/name", "commit": "abc", "path": "data/a.csv"}
    source["sha256"] = hashlib.sha256(CONTENT).hexdigest()
    monkeypatch.setattr(public, "sources", lambda: {"series/a.csv": source})
    file = tmp_path / "server/owner/name/abc/data/a.csv"
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "server")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("LSTM_JAX_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LSTM_JAX_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file
        server.shutdown()


def test_an_absent_file_is_fetched_once(served, tmp_path):
    assert find_data("series/a.csv") == tmp_path / "data/series/a.csv"
    served.unlink()
    assert find_data("series/a.csv").read_bytes() == CONTENT


def test_a_download_is_as_readable_as_any_new_file(served):
    assert find_data("series/a.csv").stat().st_mode == served.stat().st_mode


@pytest.mark.parametrize("fault", ["checksum", "HTTPError", "off"])
def test_a_failure_says_which_file_to_put_where(served, tmp_path, monkeypatch, fault):
    if fault == "checksum":
        served.write_bytes(CONTENT + b"1949-02,118\n")
    elif fault == "off":
        monkeypatch.setenv("LSTM_JAX_MIRROR", "off")
    else:
        served.unlink()
    target = tmp_path / "data/series/a.csv"
    with pytest.raises(ValueError, match=f"{fault}.*owner/name/abc/data/a.csv.*{target}"):
        find_data("series/a.csv")
    assert not target.exists()


def test_a_folder_arrives_whole_or_not_at_all(served, tmp_path, monkeypatch):
    source = public.sources()["series/a.csv"] | {"path": "data"}
    source["sha256"] = hashlib.sha256(CONTENT + b"b").hexdigest()
    monkeypatch.setattr(public, "sources", lambda: {"both": source})
    monkeypatch.setattr(public, "FOLDERS", {"both": ["a.csv", "b.csv"]})
    served.with_name("b.csv").write_bytes(b"c")
    with pytest.raises(ValueError, match="checksum"):
        find_data("both", folder=True)
    served.with_name("b.csv").unlink()
    with pytest.raises(ValueError, match="HTTPError"):
        find_data("both", folder=True)
    assert not (tmp_path / "data/both").exists()
    served.unlink()  # It came with the second try, and is not asked for again.
    served.with_name("b.csv").write_bytes(b"b")
    assert (find_data("both", folder=True) / "a.csv").read_bytes() == CONTENT


def test_every_source_is_pinned():
    for source in public.sources().values():
        assert re.fullmatch("[0-9a-f]{64}", source["sha256"])
        assert re.fullmatch(r"[0-9a-f]{40}|v[\d.]+", source["commit"])
