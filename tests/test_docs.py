"""The reference pages name everything that is public, and every link leads somewhere."""

import re
from dataclasses import fields

import pytest
import typer
from doc_examples import ROOT, blocks, write_files
from live import run_cli

import rlparity
from rlparity import references
from rlparity.host.cli.main import app
from rlparity.model.checks import CHECKS
from rlparity.model.findings import Change, Finding
from rlparity.model.run import Result, Run
from rlparity.model.targets import TargetInfo, Upstream
from rlparity.model.training_run import TrainingRun
from rlparity.model.witness import Witness

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
STORED = (Run, Upstream, TargetInfo, Result, Finding, Change, Witness, TrainingRun)
PUBLIC = {
    "api": rlparity.__all__,
    "checks": list(CHECKS),
    "cli": [
        *COMMANDS,
        *(
            flag
            for command in COMMANDS.values()
            for parameter in command.params
            for flag in parameter.opts
            if flag.startswith("-")
        ),
    ],
    "json": [field.name for kind in STORED for field in fields(kind)],
    "references": references.__all__,
}


@pytest.mark.parametrize("page", PUBLIC)
def test_a_reference_page_names_all_that_is_public(page):
    text = (ROOT / "docs/reference" / f"{page}.md").read_text(encoding="utf-8")
    assert set(PUBLIC[page]) - set(re.findall(r"`([\w-]+)[ `]", text)) == set()


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), link
        assert not anchor or anchor in anchors(linked), link


def test_the_combined_reference_can_be_claimed():
    names = {}
    exec(blocks("docs/reference/references.md", "python")[0], names)
    assert repr(names["grpo"]).startswith("Sum(first=PPO(")


def test_the_readmes_loss_passes_and_fails_once_it_counts_padding(tmp_path):
    write_files("README.md", tmp_path)
    assert run_cli("check", "losses.py", cwd=tmp_path).returncode == 0
    losses = tmp_path / "losses.py"
    losses.write_text(losses.read_text().replace("terms[batch.mask]", "(terms * batch.mask)"))
    done = run_cli("check", "losses.py", cwd=tmp_path)
    assert done.returncode == 1
    assert "Divides by the padded size" in done.stdout


def test_the_reference_pages_show_what_their_example_prints(tmp_path):
    checks, diagnosis = "docs/reference/checks.md", "docs/reference/diagnosis.md"
    write_files(checks, tmp_path)
    commands = [blocks(page, "sh")[0].split()[1:] for page in (checks, diagnosis)]
    printed = "".join(run_cli(*command, cwd=tmp_path).stdout for command in commands)
    for shown in (*blocks(checks, "text"), *blocks(diagnosis, "text")):
        assert [line for line in shown.splitlines() if line not in printed] == []


def test_the_api_pages_test_passes():
    names = {}
    exec(blocks("docs/reference/api.md", "python")[0], names)
    names["test_loss"]()
