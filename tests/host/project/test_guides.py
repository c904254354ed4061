"""The examples in the pages on upgrades, nightly runs and the configuration."""

import shlex
from pathlib import Path

import pytest
from doc_examples import blocks, write_files

from rlparity.host.project.config import Config, ProfileTable

UPGRADE, NIGHTLY = "docs/guides/upgrade.md", "docs/guides/nightly.md"
CONFIG = "docs/reference/config.md"


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line)[1:] for line in lines]


def test_the_config_pages_project(cli):
    write_files(CONFIG, Path())
    assert cli("pins").out.split() == ["verl==0.9.0", "prime-rl==v0.8.0"]


def test_the_config_page_has_every_key():
    page = (Path(__file__).parents[3] / CONFIG).read_text(encoding="utf-8")
    for key in [*Config.model_fields, *ProfileTable.model_fields]:
        assert f"| `{key}" in page


@pytest.mark.history
def test_the_upgrade_guide_prints_what_it_shows(cli):
    write_files(UPGRADE, Path())
    done = [cli(*arguments) for arguments in commands(UPGRADE)]
    assert [each.code for each in done] == [1, 0, 0, 0, 0, 0]
    printed = "".join(each.out for each in done)
    for line in (line for block in blocks(UPGRADE, "text") for line in block.splitlines()):
        assert line in printed


@pytest.mark.history
def test_the_nightly_guide_ends_in_a_quiet_run(cli, write, toy):
    write("requirements.txt", "toy-rl==1.0\n")
    for arguments in commands(NIGHTLY):
        done = cli(*arguments)
        assert done.code == 0, done.out + done.err
    assert "rlparity check --latest" in Path(".github/workflows/rlparity.yml").read_text()
    assert "[[finding]]" in Path("rlparity-accepted.toml").read_text()
