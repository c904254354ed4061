"""Sources, the cache and overlays."""

import shutil
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest
from user_files import user_file

from rlparity.host.errors import Unavailable, UsageError
from rlparity.host.runs.results import read_result
from rlparity.host.upstreams import cache_folder
from rlparity.host.upstreams.environments import resolve
from rlparity.host.upstreams.releases import releases
from rlparity.host.upstreams.spec import Dependencies, find_upstream


def made_for(environment):
    return (environment.paths[0] / "toyrl/made_for.txt").read_text()


@pytest.mark.parametrize(
    ("version", "tree", "newer"),
    [
        (None, "v1.0", False),
        ("1.1.0", "v1.1", True),
        ("latest", "v1.1", True),
        ("main", "main", True),
    ],
)
def test_a_version_or_ref_of_a_git_upstream(toy, version, tree, newer):
    environment = resolve(find_upstream("Toy_RL"), version)
    assert made_for(environment) == tree
    assert environment.source.newer_than_known is newer


def test_a_commit_takes_its_number_from_the_nearest_tag(toy):
    release = resolve(find_upstream("toy"), "main").source.release
    assert release.number == (1, 2)
    assert release.version.startswith("1.2.dev1+g")


def test_releases_are_the_supported_final_tags(toy):
    assert releases(find_upstream("toy")) == ["v1.0", "v1.1"]
    with pytest.raises(UsageError, match=r"no version v7\.0\. Supported releases: v1\.0, v1\.1"):
        resolve(find_upstream("toy"), "v7.0")


def test_a_checkout_runs_as_it_stands_and_an_edit_changes_its_version(toy):
    spec = find_upstream("toy")
    before = resolve(spec, source=toy)
    (toy / "src/toyrl/extra.py").write_text("x = 1")
    assert before.paths[0] == toy / "src"
    assert resolve(spec, str(toy)).label != before.label
    assert made_for(resolve(spec, "v1.0", toy)) == "v1.0"


def test_a_warm_run_does_not_need_the_remote(toy):
    cold = resolve(find_upstream("toy"))
    shutil.rmtree(toy)
    assert resolve(find_upstream("toy")) == cold


def test_an_unreachable_upstream_is_not_checked_and_never_green_alone(cli, write, toy):
    shutil.rmtree(toy)
    done = cli("check", "toy", "--exit-zero")
    run = read_result(Path("reports/latest/result.json"))
    assert (done.code, run.complete, run.upstreams[0].status) == (3, False, "unavailable")
    assert "--source toy=DIR" in " ".join(done.out.split())
    assert cli("check", "toy", "--optional", "toy").code == 3
    write("own.py", user_file("sound.py"))
    assert cli("check", "toy", "own.py", "--optional", "toy", "--cases", 0, "--jobs", 1).code == 0
    assert not read_result(Path("reports/latest/result.json")).complete


def test_installed_takes_the_upstream_of_this_environment(cli, toy, monkeypatch):
    assert cli("list", "toy", "--installed").code == 3
    (toy / "src/toy_rl-1.0.5.dist-info").mkdir()
    (toy / "src/toy_rl-1.0.5.dist-info/METADATA").write_text("Name: toy-rl\nVersion: 1.0.5\n")
    monkeypatch.syspath_prepend(toy / "src")
    monkeypatch.setenv("PYTHONPATH", str(toy / "src"))
    done = cli("list", "toy", "--installed")
    assert done.code == 0
    assert "toy 1.0.5: 2 targets" in done.out
    assert "loss: BehaviourCloning(" in done.out
    assert cache_folder.entries() == []


def test_an_overlay_holds_the_dependencies_but_never_torch(toy, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "toy_dependency-1-py3-none-any.whl", "w") as wheel:
        info = "toy_dependency-1.dist-info"
        metadata = "Metadata-Version: 2.1\nName: toy-dependency\nVersion: 1\nRequires-Dist: torch\n"
        wheel.writestr("toy_dependency.py", "")
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))

    def needing(requirement):
        dependencies = [Dependencies(requires=[requirement])]
        return find_upstream("toy").model_copy(update={"dependencies": dependencies})

    packages = resolve(needing(f"toy-dependency @ {Path(wheel.filename).as_uri()}")).paths[-1]
    assert [path.name for path in packages.glob("*.dist-info")] == [info]
    with pytest.raises(Unavailable, match="uv could not install"):
        resolve(needing(f"absent @ {tmp_path.as_uri()}/absent-1-py3-none-any.whl"))
    assert list(packages.parents[1].iterdir()) == [packages.parent]


def test_two_runs_build_an_entry_once_and_see_it_whole(empty_cache):
    building, go_on, seen = threading.Event(), threading.Event(), []

    def build(draft):
        seen.append("built")
        building.set()
        go_on.wait(30)
        (draft / "last").touch()

    def use():
        seen.append((cache_folder.cached("overlays", "x", build) / "last").exists())

    threads = [threading.Thread(target=use) for _ in range(2)]
    threads[0].start()
    building.wait(30)
    threads[1].start()
    assert cache_folder.entries() == []
    go_on.set()
    for thread in threads:
        thread.join()
    assert seen == ["built", True, True]


def test_what_a_killed_install_leaves_is_never_used(empty_cache):
    dying = Path(__file__).with_name("dying_install.py")
    assert subprocess.run([sys.executable, dying]).returncode == 9
    entry = cache_folder.cached("overlays", "x", lambda draft: (draft / "whole").touch())
    assert list(entry.parent.rglob("*")) == [entry, entry / "whole"]


def test_the_cache_is_shown_and_cleared_by_upstream(cli, toy, empty_cache):
    resolve(find_upstream("toy"))
    other = cache_folder.cached("overlays", "verl-1", lambda draft: None)
    (empty_cache / "mine.txt").write_text("not ours")
    assert "trees/toy-" in cli("cache").out
    cli("cache", "clear", "toy")
    assert cache_folder.entries() == [other]
    cli("cache", "clear")
    assert "empty" in cli("cache", "show").out
    assert (empty_cache / "mine.txt").exists()


@pytest.mark.live
def test_a_version_that_was_never_released_is_a_usage_error(cli):
    done = cli("check", "torchrl==0.14.77")
    assert done.code == 2
    assert "0.14.0, 0.14.1" in done.err
