from pathlib import Path

import pytest

from rlparity.host.errors import UsageError
from rlparity.host.project.project import load_project
from rlparity.host.upstreams.spec import find_upstream

SHA = "60bc29547a8824ad1de7b9af8d265e2b27b2a72d"
FORK = "https://example.invalid/team/verl.git"


def pin(name="verl"):
    found = load_project().pin(find_upstream(name))
    return found and (found.version, found.fork)


@pytest.mark.parametrize(
    "text",
    [
        "verl==0.9.0",
        "\ufeffVeRL[vllm, gpu] == 0.9.0  # ours\r\nverl-extras==1\r\n",
        "# verl==0.5.0\n--index-url https://example.invalid\nnot a requirement\nverl==0.9.0",
        "verl==0.9.0 \\\n    --hash=sha256:00 \\\n    --hash=sha256:11\n",
        "verl==0.9.0+cu128",
        "verl>=0.8\nverl==0.9.0",
        "verl==0.9.0; sys_platform == 'aix'",
        "verl==0.5.0; python_version < '3'\nverl==0.9.0; python_version >= '3'",
        "-r requirements.txt\nverl==0.9.0",
        "verl @ https://example.invalid/verl-0.9.0-py3-none-any.whl",
    ],
)
def test_a_requirements_file_as_people_write_it(write, text):
    write("requirements.txt", text)
    assert pin() == ("0.9.0", None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements-train.txt", f"verl[gpu] @ git+{FORK}@{SHA}"),
        ("requirements/train.txt", f"-e git+{FORK}@{SHA}#egg=verl"),
        ("requirements.txt", f"git+{FORK}@{SHA}  # ours"),
        ("pyproject.toml", f'[dependency-groups]\ntrain = ["verl @ git+{FORK}@{SHA}"]'),
        (
            "pyproject.toml",
            'project.dependencies = ["verl"]\n'
            f'tool.uv.sources.verl = {{git = "{FORK}", rev = "{SHA}"}}',
        ),
        ("uv.lock", f'[[package]]\nname = "verl"\nsource = {{ git = "{FORK}?tag=v1#{SHA}" }}'),
    ],
)
def test_a_git_pin_gives_its_ref_and_repository(write, name, text):
    write(name, text)
    assert pin() == (SHA, FORK)


def test_a_lock_settles_a_range_and_a_branch(write):
    write(
        "pyproject.toml", f'project.dependencies = ["Trinity_RFT>=0.4", "verl @ git+{FORK}@main"]'
    )
    write(
        "uv.lock",
        '[[package]]\nname = "trinity-rft"\nversion = "0.5.0"\n'
        f'[[package]]\nname = "verl"\nsource = {{ git = "{FORK}?branch=main#{SHA}" }}',
    )
    assert (pin("trinity"), pin(), pin("trl")) == (("0.5.0", None), (SHA, FORK), None)


def test_an_editable_folder_is_the_pin(write):
    folder = write("third_party/verl/setup.py", "").parent
    write("requirements.txt", "-e ./third_party/verl[gpu]")
    assert pin() == (str(folder.resolve()), None)


def test_included_files_are_followed_and_the_config_can_name_the_files(write):
    write("requirements.txt", "-r env/base.in")
    write("env/base.in", "verl==0.8.0")
    assert pin() == ("0.8.0", None)
    write("env/other.txt", "verl==0.9.0")
    write("rlparity.toml", 'pins = ["env/other.txt"]')
    assert pin() == ("0.9.0", None)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"requirements.txt": "torch\nverl>=0.8"},
            "requirements.txt:2 asks for verl >=0.8.*no lock",
        ),
        ({"requirements.txt": "verl==0.9.*"}, "no lock"),
        ({"requirements.txt": f"git+{FORK}"}, "no tag or commit"),
        ({"requirements.txt": "verl=0.9.0"}, "requirements.txt:1.*not a valid requirement"),
        ({"requirements.txt": "verl==0.9.0".encode("utf-16")}, "not UTF-8"),
        ({"uv.lock": "[[package"}, "uv.lock: not valid TOML"),
        ({"pyproject.toml": 'project.dependencies = "verl==0.9.0"'}, "lists of strings"),
        (
            {
                "uv.lock": '[[package]]\nname = "verl"\nversion = "0.8.0"',
                "requirements.txt": "verl>=0.9",
            },
            "uv.lock:2 pins verl to 0.8.0, but requirements.txt:1 asks for >=0.9",
        ),
    ],
)
def test_what_settles_no_version_gets_a_message(write, files, message):
    for name, text in files.items():
        write(name, text)
    with pytest.raises(UsageError, match=message):
        pin()


def test_init_names_the_upstreams_and_pins_are_read_afresh(cli, write):
    write("requirements.txt", "verl==0.9.0\ntorchrl==0.14.0")
    assert cli("init").code == 0
    assert load_project().config.check == ["torchrl", "verl"]
    write("base/requirements.txt", Path("requirements.txt").read_text())
    write("requirements.txt", "verl==0.9.1\ntorchrl==0.14.0")
    assert cli("pins").out == "torchrl==0.14.0\nverl==0.9.1\n"
    assert cli("pins", "--against", "base").out == "verl 0.9.0 0.9.1\n"


def test_init_overwrites_nothing(cli, write):
    assert "No lock file" in cli("init").err
    write("requirements.txt", "verl==0.9.0")
    config = write("rlparity.toml", "cases = 7")
    assert cli("init").code == 2
    assert cli("init", "--workflow").code == 0
    workflow = Path(".github/workflows/rlparity.yml")
    assert "rlparity upgrade" in workflow.read_text()
    workflow.write_text("edited")
    assert cli("init", "--workflow").code == 2
    assert (config.read_text(), workflow.read_text()) == ("cases = 7", "edited")
