import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from fake_upstreams import FakeUpstream

from rlparity.host.cli.main import main
from rlparity.host.upstreams import spec

TOY = Path(__file__).with_name("toy_upstream")


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file of an empty project, which is the working directory."""
    root = tmp_path / "project"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)

    def write(name, content):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def cli(write, capsys, monkeypatch):
    """The command line, in this process."""
    on_terminate = signal.getsignal(signal.SIGTERM)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["rlparity", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return Finished(exit.value.code or 0, *capsys.readouterr())

    yield run
    signal.signal(signal.SIGTERM, on_terminate)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RLPARITY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def install_upstream(tmp_path, monkeypatch, empty_cache):
    """Installs an adapter, and gives its upstream with no commit yet."""

    def install(name, adapter):
        upstream = FakeUpstream(name, tmp_path)
        upstream.create(adapter)
        monkeypatch.syspath_prepend(upstream.site)
        _forget_adapters()
        return upstream

    yield install
    _forget_adapters()


@pytest.fixture
def toy_upstream(install_upstream):
    """Its tags are v0.9, v1.0 (the pin), v1.1 and v1.2.dev1, and one commit follows them."""
    upstream = install_upstream("toy", TOY / "adapter.py")
    for tag in ("v0.9", "v1.0", "v1.1", "v1.2.dev1", None):
        (upstream.package / "made_for.txt").write_text(tag or "main")
        upstream.commit(tag or "main", TOY / "sound.py", tag)
    return upstream


@pytest.fixture
def toy(toy_upstream):
    return toy_upstream.repository


@pytest.fixture
def faulty_commit(toy_upstream):
    """The second of three further commits divides by the padded size. The third is v1.3."""
    toy_upstream.commit("Before")
    toy_upstream.commit("Count every slot", TOY / "regressed.py")
    toy_upstream.commit("After", tag="v1.3")
    return toy_upstream.git("rev-parse", "HEAD^")[:9]


def _forget_adapters():
    spec._adapters.cache_clear()
    spec.find_upstream.cache_clear()
