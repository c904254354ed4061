"""An upstream that comes from a team's own package index."""

import os
import re
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

import pytest
from local_index import publish, serving
from uv import find_uv_bin

from rlparity.host.runs.results import read_result
from rlparity.host.upstreams.environments import resolve
from rlparity.host.upstreams.releases import releases
from rlparity.host.upstreams.spec import all_upstreams, find_upstream

TOY = Path(__file__).parents[1] / "toy_upstream"
SOUND = {"toyrl/__init__.py": (TOY / "sound.py").read_text()}
SECRET = "s3cret-Passw0rd"


@pytest.fixture
def wheels(install_upstream, write, tmp_path, monkeypatch):
    """The folder of an index with toy-rl 1.0 and 1.1, and 1.2, which is yanked."""
    description = install_upstream("toy", TOY / "adapter.py").site / "toy_adapter/upstream.toml"
    description.write_text(description.read_text().replace("from_git = true", ""))
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for number in ("1.0", "1.1", "1.2"):
        publish(tmp_path / "index", "toy-rl", number, SOUND, yanked=number == "1.2")
    return tmp_path / "index"


@pytest.fixture
def index(wheels, monkeypatch):
    with serving(wheels) as address:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{address}")
        yield wheels


def everything_written(done, *folders):
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return "".join([done.out, done.err, *(path.read_text(errors="replace") for path in files)])


def test_an_index_of_html_lists_releases_and_only_an_exact_pin_gets_a_yanked_one(index):
    spec = find_upstream("toy")
    assert releases(spec) == ["1.0", "1.1"]
    assert resolve(spec, "latest").release.version == "1.1"
    assert resolve(spec, "1.2").release.version == "1.2"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("uv.toml", 'index-url = "{url}"'),
        ("uv.toml", '[pip]\nindex-url = "{url}"'),
        ("../config/uv/uv.toml", '[[index]]\nurl = "{url}"\ndefault = true'),
        (
            "pyproject.toml",
            '[tool.uv]\noverride-dependencies = ["toy-rl==1.0"]\n'
            'index = [{{url = "{url}", default = true}}]',
        ),
    ],
)
def test_an_index_that_a_file_of_uv_names(wheels, write, name, text):
    with serving(wheels, f"team:{SECRET}") as address:
        write(name, text.format(url=f"http://team:{SECRET}@{address}"))
        assert resolve(find_upstream("toy"), "latest").release.version == "1.1"


def test_a_named_index_takes_its_login_from_variables(wheels, monkeypatch):
    with serving(wheels, f"team:{SECRET}") as address:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"our-index=http://{address}")
        monkeypatch.setenv("UV_INDEX_OUR_INDEX_USERNAME", "team")
        monkeypatch.setenv("UV_INDEX_OUR_INDEX_PASSWORD", SECRET)
        assert resolve(find_upstream("toy"), "latest").release.version == "1.1"


@pytest.mark.parametrize(("password", "code"), [(SECRET, 1), (f"not-{SECRET}", 3), ("pw", 3)])
def test_an_indexs_password_is_written_nowhere(
    wheels, cli, empty_cache, monkeypatch, password, code
):
    talkative = "import os\nprint(dict(os.environ))\n" + SOUND["toyrl/__init__.py"]
    publish(wheels, "toy-rl", "1.3", {"toyrl/__init__.py": talkative})
    with serving(wheels, f"team:{SECRET}") as address:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"ours=http://team:{password}@{address}")
        done = cli("check", "toy==1.3", "--cases", 0, "-k", "first")
    written = everything_written(done, ".", empty_cache)
    assert (done.code, address in written) == (code, True)
    assert f":{password}@" not in written
    assert SECRET not in written


@pytest.mark.parametrize("line", ["toy-rl @ git+{url}@v1.0", "toy-rl @ git+{url}", "toy-rl=={url}"])
def test_a_forks_token_is_written_nowhere(
    toy, cli, write, tmp_path, empty_cache, monkeypatch, line
):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http")
    with serving(tmp_path, "someone:else") as address:
        write("requirements.txt", line.format(url=f"http://{SECRET}@{address}/toy.git"))
        done = cli("check", "toy")
    written = everything_written(done, "reports", empty_cache)
    assert done.code in (2, 3)
    assert SECRET not in written


def test_a_cached_clone_holds_no_token(toy_upstream, tmp_path, empty_cache, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http")
    toy_upstream.git("update-server-info")
    with serving(toy_upstream.repository, f"team:{SECRET}") as address:
        found = resolve(find_upstream("toy"), "v1.1", fork=f"http://team:{SECRET}@{address}/.git")
    assert found.release.version == "v1.1"
    assert not any(SECRET.encode() in p.read_bytes() for p in empty_cache.rglob("*") if p.is_file())


def test_a_release_that_needs_a_newer_torch_says_so(index, cli):
    publish(index, "toy-rl", "1.3", SOUND, "Requires-Dist: torch>=99.1\n")
    done = cli("check", "toy==1.3", "--cases", 0, "-k", "first")
    sentence = "toy-rl 1.3 needs torch 99.1 or later"
    assert sentence in done.out
    assert sentence in read_result(Path("reports/latest/result.json")).upstreams[0].conflict
    assert "needs torch" not in cli("list", "toy==1.1").err


@pytest.mark.parametrize(
    ("files", "metadata", "message"),
    [
        (SOUND, "Requires-Python: >=3.99\n", "cannot be installed on Python 3."),
        ({"toyrl/__init__.py": "def later<T>(): pass"}, "", "needs a newer Python"),
    ],
)
def test_a_release_that_cannot_run_on_this_python_says_so(index, cli, files, metadata, message):
    publish(index, "toy-rl", "1.3", files, metadata)
    done = cli("list", "toy==1.3")
    assert (done.code, message in done.err) == (3, True)


@pytest.mark.parametrize("name", ["pin.lock", "pin-3.12.lock"])
def test_every_pin_is_locked_on_both_pythons(name):
    assert [each.name for each in all_upstreams() if not (each.folder / name).is_file()] == []


def test_uv_runs_a_script_with_what_the_upstream_needs_and_does_not_declare(index, cli, tmp_path):
    publish(index, "undeclared", "1", {"undeclared.py": ""})
    source = "import undeclared\n" + SOUND["toyrl/__init__.py"]
    publish(index, "toy-rl", "1.3", {"toyrl/__init__.py": source}, "Requires-Dist: vllm\n")
    with (find_upstream("toy").folder / "upstream.toml").open("a") as file:
        file.write('[[dependencies]]\nrequires = ["undeclared"]\n')
    find_upstream.cache_clear()
    assert cli("check", "toy==1.3", "--cases", 0, "-k", "first").code == 1
    # The index's torch leads to what is installed here, so that nothing large is copied.
    folders = [sysconfig.get_path("purelib"), str(tmp_path / "site")]
    leading = {"here.pth": f"import site; [*map(site.addsitedir, {folders!r})]\n"}
    publish(index, "torch", version("torch").partition("+")[0], leading)
    publish(index, "numpy", "2", {})
    script = next(Path("reports/latest/repro").glob("*-value-*.py"))
    script.write_text(re.sub(r'"rlparity @ [^"]*"', '"numpy"', script.read_text()))
    command = [find_uv_bin(), "run", "--python", sys.executable, script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "\nAssertionError" in done.stderr
