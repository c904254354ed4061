"""`check --batch` from the command line, and the guide to it."""

import json
import re
import shlex
import subprocess

import pytest
import torch
from doc_examples import ROOT, blocks, write_files
from live import environment_of, run_check, run_cli, run_in_overlay
from pytest import approx  # noqa: PT013
from safetensors.torch import load_file
from user_files import USER_FILES, user_file

import rlparity
from rlparity.host.batches.reader import BatchReader
from rlparity.host.upstreams.environments import OFFLINE
from rlparity.model.batch_fields import FIELDS

GUIDE = "docs/guides/real-batches.md"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "losses.py").write_text(user_file("padded_kl_and_critic.py"))
    logp = -torch.ones(2, 4)
    mask = torch.tensor([[1, 1, 1, 0], [1, 0, 0, 0]])
    fields = {"logp": logp, "old_log_probs": logp - 0.5, "advantages": torch.ones(2)}
    rlparity.save_batch(folder / "half.safetensors", response_mask=mask, **fields)
    rlparity.save_batch(folder / "<b>full.npz", mask=torch.ones(2, 4), **fields)
    return folder


def check(project, *arguments):
    fixed = "--cases", 0, "--jobs", 1, "--out", "out", "--json", "run.json"
    return run_cli("check", "losses.py", *fixed, *arguments, cwd=project)


def test_every_report_describes_the_batches_and_the_size_of_a_finding(project):
    done = check(project, "--batch", "half.safetensors", "--batch", "<b>full.npz")
    assert done.returncode == 1, done.stderr
    run = json.loads((project / "run.json").read_text())
    half, full = run["batches"]
    assert (half["padding_share"], full["padding_share"]) == (0.5, 0)
    assert half["ran"] == ["losses/padded"]
    assert half["not_run"] == {"losses/critic": "the batch lacks values"}
    sizes = [
        (i["value_before"], i["value_after"], i["shows"]) for i in run["findings"][0]["impacts"]
    ]
    # A batch with no padding still breaks the law, which adds some.
    assert sizes == [(0.5, 0.25, True), (0.5, 0.5, True)]
    html, markdown = (next((project / "out").glob(f"*.{e}")).read_text() for e in ("html", "md"))
    for text in (done.stdout, html, markdown):
        assert "2×4, 50% padding, 100.0% of tokens clipped" in text
        assert "effective sample size 100.0%" in text
        assert "the batch lacks values" in text
        assert "it shrinks to row 0" in text
    assert "<b>full" not in html + markdown


def test_a_batch_on_which_nothing_runs_is_wrong_usage(project):
    done = check(project, "-k", "critic", "--batch", "half.safetensors")
    assert done.returncode == 2
    assert "No target ran on half.safetensors: the batch lacks values." in done.stderr
    assert json.loads((project / "run.json").read_text())["complete"] is False


def test_a_bad_file_is_refused_before_anything_runs(project):
    done = check(project, "--batch", "losses.py")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Error: losses.py is neither safetensors nor npz")


def test_nan_in_the_padding_is_named_and_makes_no_sound_loss_wrong(cli, write):
    multiplying = "-(batch.logp * batch.mask).sum() / batch.mask.sum().clamp(min=1)"
    claim = 'rlparity.references.BehaviourCloning(aggregation="token_mean")'
    imports = "import rlparity, rlparity.references"
    write("own.py", f"{imports}\nloss = rlparity.target({claim})(lambda batch: {multiplying})")
    mask = torch.tensor([[1, 1, 0], [1, 0, 0]]).bool()
    rlparity.save_batch("b.npz", mask=mask, logp=(-torch.ones(2, 3)).where(mask, torch.nan))
    done = cli("check", "own.py", "--cases", 0, "--batch", "b.npz")
    assert (done.code, "NaN or infinity in 3 masked slots of logp" in done.out) == (0, True)
    assert "does not show on this batch" not in done.out
    assert (
        cli("check", "own.py", "--cases", 0, "--batch", "b.npz", "--fail-on", "fragile").code == 1
    )


def test_a_long_witness_is_given_its_true_size(cli, write):
    first = "-batch.logp.where(batch.mask, 0)[:, :4319].sum()"
    claim = 'rlparity.references.BehaviourCloning(aggregation="token_sum")'
    imports = "import rlparity, rlparity.references"
    write("own.py", f"{imports}\nloss = rlparity.target({claim})(lambda batch: {first})")
    rlparity.save_batch("b.npz", mask=torch.ones(1, 4320), logp=-torch.ones(1, 4320))
    done = cli("check", "own.py", "--cases", 0, "--batch", "b.npz")
    assert "it shrinks to 4,320 tokens in row 0" in done.out


@pytest.mark.parametrize("name", ["b.safetensors", "b.npz"])
def test_a_saved_batch_is_as_readable_as_any_other_file(tmp_path, name):
    (tmp_path / "other").touch()
    saved = rlparity.save_batch(tmp_path / name, mask=torch.ones(1, 2), logp=-torch.ones(1, 2))
    assert saved.stat().st_mode == (tmp_path / "other").stat().st_mode


def test_the_guide_lists_every_name():
    rows = [line for line in (ROOT / GUIDE).read_text().splitlines() if line.startswith("| `")]
    listed = [re.findall("`(.+?)`", row) for row in rows]
    assert listed == [[name, *spec.aliases] for name, spec in FIELDS.items()]


@pytest.mark.history
def test_a_real_generation_shows_torchrls_padded_kl(tmp_path):
    write_files(GUIDE, tmp_path)
    with_transformers = environment_of("trl")
    online = {k: v for k, v in with_transformers.variables().items() if k not in OFFLINE}
    subprocess.run([with_transformers.python, "generate.py"], cwd=tmp_path, env=online, check=True)
    saved = load_file(tmp_path / "batch.safetensors")
    mask, d = saved["mask"], (saved["logp"] - saved["ref_logp"]).double()
    share = float(mask.double().mean())
    assert 0.1 < share < 0.9

    _, _, *arguments = shlex.split(blocks(GUIDE, "sh")[0])
    run = run_check(*arguments, "--cases", 0, cwd=tmp_path)
    (finding,) = [
        each
        for each in run.findings
        if (each.target, each.output, each.severity) == ("torchrl/grpo", "loss_kl_to_ref", "wrong")
        and "padded size" in (each.diagnosis or "")
    ]
    (impact,) = finding.impacts
    assert impact.shows
    assert impact.value_before == approx(float(((-d).exp() + d - 1)[mask].mean()))
    assert impact.value_after == approx(share * impact.value_before, rel=1e-3)
    assert impact.gradient_norm_ratio == approx(share, rel=1e-3)
    assert run.batches[0].padding_share == approx(1 - share)


@pytest.mark.live
def test_a_tensordict_is_saved_with_its_nested_keys_and_string_groups(tmp_path):
    run_in_overlay("torchrl", USER_FILES / "saves_a_tensordict.py", tmp_path / "b.safetensors")
    fields = BatchReader(tmp_path / "b.safetensors").fields()
    assert list(fields) == ["mask", "old_logp", "rewards", "group"]
    assert fields["group"].tolist() == [0, 1, 0]
