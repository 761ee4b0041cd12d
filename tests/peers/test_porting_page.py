import test_docs


def test_its_examples_run(tmp_path, monkeypatch):
    test_docs.test_examples_run(test_docs.NEEDS_PEERS, tmp_path, monkeypatch)
