import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest

from rlparity.host.cli.main import main
from rlparity.host.upstreams import spec as upstreams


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


TOY_ADAPTER = """
from rlparity.api import Catalogue, Claim, Option, Target
from rlparity.references import BehaviourCloning

def loss(batch, settings):
    import toyrl
    return {"loss": toyrl.loss(batch.logp, batch.mask, settings["mode"])}

def target():
    claim = Claim(BehaviourCloning(aggregation="token_mean"))
    return Target(run=loss, claims={"loss": claim}, options={"mode": Option("tokens", ["slots"])})

def catalogue(release):
    import toyrl
    return Catalogue(targets={"toy/first": target, "toy/second": target})
"""
TOY_LOSS = """
def loss(logp, mask, mode):
    count = mask.numel() if mode == "slots" else mask.sum().clamp(min=1)
    return -logp.where(mask, 0).sum() / count
"""


@pytest.fixture
def toy(tmp_path, monkeypatch, empty_cache):
    """An upstream in a git repository, with its adapter in another installed package.

    Its tags are v0.9, v1.0 (the pin), v1.1 and v1.2.dev1, and one commit follows them.
    """
    repository, site = tmp_path / "toy-repository", tmp_path / "site"
    files = {
        repository / "src/toyrl/__init__.py": TOY_LOSS,
        site / "toy_adapter/__init__.py": TOY_ADAPTER,
        site / "toy_adapter/upstream.toml": (
            'name = "toy"\ndistribution = "toy-rl"\npin = "v1.0"\noldest = "1.0"\nfrom_git = true\n'
            f'packages = ["toyrl"]\npaths = ["src"]\nrepository = "{repository}"\n'
        ),
        site / "toy_adapter-1.dist-info/METADATA": "Name: toy-adapter\nVersion: 1\n",
        site
        / "toy_adapter-1.dist-info/entry_points.txt": "[rlparity.adapters]\ntoy = toy_adapter\n",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", "-C", repository, *identity, *arguments], check=True)

    git("init", "--quiet", "--initial-branch=main")
    for tag in ("v0.9", "v1.0", "v1.1", "v1.2.dev1", None):
        (repository / "src/toyrl/made_for.txt").write_text(tag or "main")
        git("add", ".")
        git("commit", "--quiet", "--no-gpg-sign", "-m", tag or "main")
        if tag:
            git("tag", "--no-sign", tag)
    monkeypatch.syspath_prepend(site)
    _forget_adapters()
    yield repository
    _forget_adapters()


def _forget_adapters():
    upstreams._adapters.cache_clear()
    upstreams.find_upstream.cache_clear()
