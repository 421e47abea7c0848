import functools
import hashlib
import http.server
import threading

import pytest

import jmjax as jm
from jmjax import datasets


def test_the_public_samples(data_file):
    data_file("paquid.rda")
    assert datasets.paquid().shape == (2250, 12) and datasets.paquid()["ID"].nunique() == 500
    assert datasets.paq1000()[["dementia", "death"]].sum().tolist() == [186, 724]


def test_a_folder_with_no_file_or_the_wrong_one(tmp_path, monkeypatch):
    monkeypatch.setenv("JMJAX_DATA", str(tmp_path))
    with pytest.raises(jm.FileError, match=r"has no Paq1000\.txt"):
        datasets.paq1000()
    (tmp_path / "Paq1000.txt").write_text("a b\n1 2\n")
    with pytest.raises(jm.FileError, match="checksum"):
        datasets.paq1000()


def test_a_download_is_checked_and_then_cached(tmp_path, monkeypatch):
    content = b"a b\n1 2\n3 4\n"
    (tmp_path / "table.txt").write_bytes(content)
    monkeypatch.delenv("JMJAX_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/table.txt"
        monkeypatch.setitem(datasets.FILES, "Paq1000.txt", (url, "0" * 64))
        with pytest.raises(jm.FileError, match="JMJAX_DATA"):
            datasets.paq1000()
        datasets.FILES["Paq1000.txt"] = url, hashlib.sha256(content).hexdigest()
        assert datasets.paq1000()["b"].tolist() == [2, 4]
        server.shutdown()
    assert datasets.paq1000()["a"].tolist() == [1, 3]
