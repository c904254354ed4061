"""Repositories as other people's machines have them."""

import os
import shutil
import subprocess
import tarfile

import pytest

from rlparity.host.errors import UsageError
from rlparity.host.upstreams.environments import resolve
from rlparity.host.upstreams.spec import find_upstream


def package(version, source=None):
    return resolve(find_upstream("toy"), version, source).paths[0] / "toyrl"


@pytest.mark.parametrize("spelling", ["{commit}", "{commit:.9}", "refs/pull/7/head"])
def test_a_commit_that_only_a_pull_request_holds(toy_upstream, spelling):
    (toy_upstream.package / "proposed.py").touch()
    toy_upstream.commit("Propose")
    commit = toy_upstream.git("rev-parse", "HEAD").strip()
    toy_upstream.git("update-ref", "refs/pull/7/head", commit)
    toy_upstream.git("reset", "--quiet", "--hard", "HEAD^")
    # A clone of a plain path would copy every object.
    spec, url = find_upstream("toy"), toy_upstream.repository.as_uri()
    found = resolve(spec, spelling.format(commit=commit), fork=url)
    assert (found.paths[0] / "toyrl/proposed.py").exists()


def test_a_renamed_branch_leaves_the_cached_clone_working(toy_upstream):
    package("main")
    toy_upstream.git("branch", "--move", "main", "main/next")
    (toy_upstream.package / "later.py").touch()
    toy_upstream.commit("Later")
    assert (package("main/next") / "later.py").exists()
    assert (package("HEAD") / "later.py").exists()
    with pytest.raises(UsageError, match="no version main"):
        package("main")


def test_git_may_speak_another_language(toy, tmp_path, monkeypatch):
    wrapper = tmp_path / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(
        f'#!/bin/sh\n{shutil.which("git")} "$@" 2>/dev/null\ncode=$?\n'
        "[ $code = 0 ] || printf 'Schwerwiegend: Ben\\366tigt' >&2\nexit $code\n"
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(UsageError, match="has no version absent"):
        package("absent")


def test_bare_repositories_may_have_to_be_named(toy, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[safe]\nbareRepository = explicit\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert (package("v1.1") / "made_for.txt").read_text() == "v1.1"


def test_another_users_checkout(toy, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert subprocess.run(["git", "-C", toy, "tag"], capture_output=True).returncode
    assert (package("v1.1", toy) / "made_for.txt").read_text() == "v1.1"
    assert resolve(find_upstream("toy"), source=toy).release.number == (1, 2)


def test_links_are_followed_inside_the_commit_and_never_out_of_it(toy_upstream, tmp_path):
    (toy_upstream.repository / "configs").mkdir()
    (toy_upstream.repository / "configs/a.yaml").write_text("a: 1")
    (tmp_path / "private").write_text("private")
    links = {"a.yaml": "../../configs/a.yaml", "all": "../../configs", "self": "."}
    for name, target in (links | {"out": tmp_path / "private", "gone": "absent"}).items():
        (toy_upstream.package / name).symlink_to(target)
    toy_upstream.commit("Link")
    found = package("main")
    assert (found / "a.yaml").read_text() == (found / "all/a.yaml").read_text() == "a: 1"
    assert not os.path.lexists(found / "out")


def test_a_python_without_tar_filters_exports_a_tree(toy, monkeypatch):
    """As 3.11.2, which Debian 12 ships."""
    extract = tarfile.TarFile.extractall
    monkeypatch.setattr(
        tarfile.TarFile, "extractall", lambda self, path, members=None: extract(self, path, members)
    )
    assert (package("v1.0") / "made_for.txt").read_text() == "v1.0"
