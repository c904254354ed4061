"""Every way of naming an upstream gives its version or a message, and never the built-in pin."""

import subprocess
from pathlib import Path

import pytest
from user_files import user_file

from rlparity.host.errors import UsageError
from rlparity.host.project.project import load_project
from rlparity.host.upstreams.declared import version_of_folder
from rlparity.host.upstreams.spec import find_upstream

SHA = "60bc29547a8824ad1de7b9af8d265e2b27b2a72d"
FORK = "https://example.invalid/team/verl"
COPY = {"verl/__init__.py": "", "verl/version/version": "0.6.1\n"}
UV_LOCK = f'[[package]]\nname = "verl"\nversion = "0.7.0"\nsource = {{ git = "{FORK}#{SHA}" }}'
WORKSPACE = '[tool.uv.workspace]\nmembers = ["packages/*"]\n'


def inside(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


@pytest.fixture
def pinned(write):
    def pinned(files, name="verl", config=None):
        for path, text in files.items():
            write(path, text)
        found = load_project(config and Path(config)).pinned(find_upstream(name))
        return found and (found.version.removeprefix(str(Path.cwd())), found.fork)

    return pinned


def track():
    Path(".git").rmdir()
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", "add", "."], check=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "./wheels/verl-0.5.0-py3-none-any.whl"),
        ("requirements.txt", "verl-0.5.0-py3-none-any.whl[gpu]"),
        ("requirements.txt", "https://example.invalid/verl-0.5.0-py3-none-any.whl#sha256=00"),
        ("requirements.txt", "https://example.invalid/verl-0.5.0.tar.gz ; os_name == 'posix'"),
        ("requirements.in", "verl==0.5.0"),
        ("constraints.txt", "verl==0.5.0"),
        ("pyproject.toml", '[tool.poetry.group.train.dependencies]\nverl = "0.5.0"'),
        ("pyproject.toml", '[tool.poetry.dev-dependencies.verl]\nversion = "==0.5.0"'),
        ("pyproject.toml", '[tool.pdm.dev-dependencies]\ntrain = ["verl==0.5.0"]'),
        (
            "pyproject.toml",
            'project.dependencies = ["verl>=0.8"]\ntool.uv.override-dependencies = ["verl==0.5.0"]',
        ),
        (
            "pyproject.toml",
            'project.dependencies = ["verl==0.5.0"]\ntool.uv.sources.verl.index = "a"',
        ),
        ("pixi.toml", '[feature.train.pypi-dependencies]\nverl = "==0.5.0"'),
        ("Pipfile", '[packages]\nverl = {version = "==0.5.0", extras = ["gpu"]}'),
        ("Pipfile.lock", '{"_meta": {}, "default": {"verl": {"version": "==0.5.0"}}}'),
        ("pdm.lock", '[[package]]\nname = "verl"\nversion = "0.5.0"'),
        ("pylock.toml", '[[packages]]\nname = "verl"\nversion = "0.5.0"'),
        ("setup.cfg", "[options]\ninstall_requires =\n    numpy\n    verl==0.5.0  # ours"),
        ("setup.py", 'setup(keywords=["verl"], install_requires=["numpy", "verl[gpu]==0.5.0"])'),
        ("setup.py", 'open("ran", "w")\nGPU = ["verl==0.5.0"]\nsetup(extras_require={"g": GPU})'),
        ("environment.yml", "dependencies:\n- python=3.11\n- pip:\n  - verl==0.5.0"),
        ("environment.yaml", "\ufeffdependencies:\r\n- conda-forge::verl=0.5.0=py_0\r\n"),
        ("Dockerfile", 'RUN apt update && pip install \\\n  # ours\n  -U "verl[gpu]==0.5.0" numpy'),
    ],
)
def test_a_release_as_people_name_it(pinned, name, text):
    assert pinned({name: text}) == ("0.5.0", None)
    assert pinned({"rlparity.toml": f'pins = ["{name}"]'}) == ("0.5.0", None)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("files", "pin"),
    [
        ({"requirements.txt": f"verl @ {FORK}/archive/refs/tags/v0.5.0.zip"}, ("v0.5.0", FORK)),
        ({"requirements.txt": f"{FORK}/archive/{SHA}.tar.gz"}, (SHA, FORK)),
        (
            {"requirements.txt": f"-e git+git@example.invalid:team/ours.git@{SHA}#egg=verl"},
            (SHA, "git@example.invalid:team/ours.git"),
        ),
        (
            {"requirements.txt": f"git+ssh://git@example.invalid/team/verl@{SHA}"},
            (SHA, "ssh://git@example.invalid/team/verl"),
        ),
        (
            {
                "pyproject.toml": 'project.dependencies = ["verl==0.7.0"]\n'
                f'tool.uv.sources.verl = {{git = "{FORK}", branch = "main"}}',
                "uv.lock": UV_LOCK,
            },
            (SHA, FORK),
        ),
        (
            {
                "pylock.toml": '[[packages]]\nname = "verl"\n'
                f'vcs = {{url = "{FORK}", commit-id = "{SHA}"}}'
            },
            (SHA, FORK),
        ),
        (
            {"pdm.lock": f'[[package]]\nname = "verl"\ngit = "{FORK}"\nrevision = "{SHA}"'},
            (SHA, FORK),
        ),
    ],
)
def test_a_commit_as_people_name_it(pinned, files, pin):
    assert pinned(files) == pin


def test_a_repository_need_not_have_the_distributions_name(pinned):
    files = {"requirements.txt": "git+https://github.com/pytorch/rl@v0.11.0"}
    assert pinned(files, "torchrl") == ("v0.11.0", "https://github.com/pytorch/rl")


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        ("verl", {"requirements.txt": "-e ./verl#egg=verl"}),
        ("verl", {"requirements.txt": "-e verl"}),
        ("verl", {"requirements/train.txt": "-e ./verl[gpu]"}),
        ("third_party/our-fork", {"requirements.txt": "-e ./third_party/our-fork"}),
        ("our fork", {"requirements.txt": "verl @ file:///${PROJECT_ROOT}/our%20fork"}),
        (
            "vendor",
            {
                "pyproject.toml": 'project.dependencies = ["verl==0.7.0"]\n'
                'tool.uv.sources.verl = {path = "vendor", editable = true}',
                "uv.lock": '[[package]]\nname = "verl"\nsource = {editable = "vendor"}',
            },
        ),
    ],
)
def test_a_folder_as_people_name_it(pinned, folder, files):
    assert pinned(files | inside(folder, COPY)) == (f"/{folder}", None)
    assert str(version_of_folder(find_upstream("verl"), Path(folder))) == "0.6.1"


def test_a_file_url_is_a_folder(pinned):
    line = f"-e {Path.cwd().as_uri()}/code/verl"
    assert pinned({"requirements.txt": line} | inside("code/verl", COPY)) == ("/code/verl", None)


def test_a_project_that_holds_the_package_is_its_own_pin(pinned):
    assert pinned(COPY | {"pyproject.toml": 'project = {name = "ours", version = "3"}'}) == (
        "",
        None,
    )
    assert str(version_of_folder(find_upstream("verl"), Path())) == "0.6.1"


def test_pins_are_found_above_the_config(pinned):
    files = {"tests/rlparity.toml": "", "requirements.txt": "verl==0.5.0"}
    assert pinned(files, config="tests/rlparity.toml") == ("0.5.0", None)


def test_a_member_of_a_workspace_has_the_lock_at_its_root(pinned, monkeypatch):
    member = {"pyproject.toml": 'project.dependencies = ["verl>=0.5"]'}
    files = {"pyproject.toml": WORKSPACE, "uv.lock": UV_LOCK} | inside("packages/train", member)
    assert pinned(files) == (SHA, FORK)
    monkeypatch.chdir("packages/train")
    assert pinned({}) == (SHA, FORK)


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({"docker/requirements.txt": "verl==0.5.0"}, "0.5.0"),
        ({"scripts/install.sh": "uv pip install verl==0.5.0"}, "0.5.0"),
        (inside("third_party/x", COPY | {"requirements.txt": "trl==1.0.0"}), "/third_party/x"),
    ],
)
def test_what_git_tracks_counts_if_the_top_says_nothing(pinned, files, version):
    assert pinned(files) is None
    track()
    assert (pinned({}), pinned({}, "trl")) == ((version, None), None)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"requirements.txt": "numpy\n-e file:///absent/verl"}, "requirements.txt:2.*missing"),
        (
            {
                "requirements.txt": "-e ./third_party/ours",
                ".gitmodules": f'[submodule "a"]\npath = third_party/ours\nurl = {FORK}.git',
            },
            "requirements.txt:1.*git submodule update",
        ),
        ({"requirements.txt": "-e ./verl", "verl/verl/__init__.py": ""}, "txt:1.*no version"),
        ({"requirements.txt": "verl @ https://example.invalid/a.zip"}, "txt:1.*gives no version"),
        ({"requirements.txt": f"git+{FORK}-ours@{SHA}"}, "txt:1.*may be a fork"),
        ({"requirements.txt": f"git+{FORK}@${{REF}}"}, "txt:1.*variable"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\na = "1"\nverl = "^0.5"'}, "toml:3 asks"),
        ({"pyproject.toml": '[project]\ndependencies = [\n"verl>=0.5"]'}, "toml:3 asks"),
        ({"setup.py": 'V = "0.5.0"\nsetup(install_requires=[f"verl=={V}"])'}, "py:2.*computed"),
        ({"pixi.toml": '[dependencies]\nverl = {channel = "ours"}'}, "pixi.toml:2 asks"),
        ({"requirements.txt": "numpy\n-r absent/more.txt"}, "requirements.txt:2 includes"),
        ({"setup.py": 'setup(install_requires=["verl"])'}, "setup.py:1 asks"),
        ({"setup.py": 'print "verl==0.5.0"'}, "setup.py:1: not valid Python"),
        ({"environment.yml": "dependencies:\n- verl=0.5"}, r"yml:2 asks for verl ==0\.5\.\*"),
        ({"Dockerfile": "FROM a\nRUN pip install verl==$V"}, "Dockerfile:2"),
        ({"Dockerfile": f"RUN git clone {FORK}.git"}, "Dockerfile:1.*clone"),
    ],
)
def test_a_version_that_is_not_certain_is_refused_with_its_line(pinned, files, message):
    with pytest.raises(UsageError, match=message):
        pinned(files)


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "verl-extras==1\noverlap\n-e .\n# verl==0.5.0\n-e ./absent"},
        {"pyproject.toml": 'project = {name = "verl-recipes", description = "For verl"}'},
        {"setup.py": 'setup(description="verl, but faster", packages=["verl"])'},
        {"setup.py": "print 'broken'", "environment.yml": "[broken"},
        {"verl/__init__.py": "", "verl/train.yaml": ""},
        {"run.sh": "pip install numpy && python -m verl.trainer.main_ppo"},
    ],
)
def test_what_only_has_its_name_is_no_pin(pinned, files):
    assert pinned(files) is None


def test_every_run_says_where_its_version_came_from(cli, write, toy):
    def said(*arguments):
        return cli("list", *arguments).err

    assert "toy v1.0, the built-in pin: this project's files do not mention it" in said("toy")
    write("requirements.txt", "numpy\ntoy-rl==1.1")
    assert "toy v1.1, as pinned in requirements.txt:2" in said("toy")
    assert "toy v1.0, as asked for" in said("toy==1.0")
    assert "toy v1.1, the newest release" in said("toy==latest")
    assert f"the checkout at {toy}" in said("toy", "--source", f"toy={toy}")
    write("own.py", user_file("sound.py"))
    write("requirements.txt", "toy-rl>=1")
    done = cli("check", "toy", "own.py")
    assert (done.code, "requirements.txt:1" in done.err) == (2, True)


def test_a_moved_pin_keeps_its_fork_through_the_workflows_commands(
    cli, write, toy_upstream, tmp_path
):
    fork = tmp_path / "fork"
    subprocess.run(["git", "clone", "--quiet", toy_upstream.repository, fork], check=True)
    subprocess.run(["git", "-C", fork, "tag", "ours"], check=True)
    write("base/requirements.txt", "toy-rl==1.0")
    write("requirements.txt", f"toy-rl @ git+{fork.as_uri()}@ours")
    moved = cli("pins", "--against", "base").out.split()
    assert moved == ["toy", "1.0", f"git+{fork.as_uri()}@ours"]
    for arguments in (moved, ["toy", "1.0", "ours"]):
        done = cli("upgrade", *arguments, "--cases", 0, "-k", "first")
        assert (done.code, f"from {fork.as_uri()}" in done.err) == (0, True)
