"""A reference that a user writes: the guide's, and the mistakes that one can make."""

import runpy

import pytest
from doc_examples import write_files
from in_process import outcomes, wrong
from live import check_in, worker_for

import rlparity
from rlparity.references import Expected, Reference, TokenLoss


def check_guides_file(folder, old="", new=""):
    write_files("docs/guides/own-loss.md", folder)
    file = folder / "test_truncated.py"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    with worker_for(file) as worker:
        return check_in(worker, "test_truncated/truncated", illustrate=True)


def test_the_guides_reference_holds(tmp_path):
    checked = check_guides_file(tmp_path)
    assert outcomes(checked)["value"] == outcomes(checked)["gradient"] == "pass"


@pytest.mark.parametrize(
    ("old", "new", "diagnosis"),
    [
        ("max=2.0", "max=3.0", "Computes with 3 for the cap, where it should be 2."),
        (".detach()", "", "Lacks a stop-gradient"),
    ],
)
def test_it_gets_a_diagnosis_and_a_script(tmp_path, old, new, diagnosis):
    checked = check_guides_file(tmp_path, old, new)
    (finding,) = wrong(checked)
    assert finding.diagnosis.startswith(diagnosis)
    (tmp_path / "script.py").write_text(finding.script)
    with pytest.raises(AssertionError, match="differs from the reference"):
        runpy.run_path(str(tmp_path / "script.py"))
    write_files("docs/guides/own-loss.md", tmp_path)
    runpy.run_path(str(tmp_path / "script.py"))


def token_loss(**body):
    return type("Own", (TokenLoss,), {"__module__": __name__, **body})(aggregation="token_mean")


def plain(**body):
    return type("Own", (Reference,), {"__module__": __name__, **body})()


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (token_loss(), "has no method terms"),
        (token_loss(terms=lambda _, t: None), "gives None for"),
        (token_loss(terms=lambda _, t: t.logp.mean()), "one number a token"),
        (token_loss(terms=lambda _, t: t.logp * t.mask), r"no field 'mask'.*with logp, old_logp"),
        (token_loss(terms=lambda _, t: t.logp.sum(1)), r"IndexError.*test_own_reference.py:\d+"),
        (token_loss(terms=lambda _, t: t.logp.log()), "is not finite"),
        (plain(), "has no __call__"),
        (plain(__call__=lambda _, t: t.logp.mean()), "return tokens.aggregate"),
        (plain(__call__=lambda _, t: Expected(t.logp, t.logp.abs(), "row")), "with per='row'"),
    ],
)
def test_a_mistake_in_it_is_named(reference, message):
    with pytest.raises(AssertionError, match=f"was not checked: the reference Own .*{message}"):
        rlparity.assert_parity(lambda batch: batch.logp.sum(), reference, cases=0)


def test_a_class_or_an_unknown_family_is_refused():
    with pytest.raises(TypeError, match="is a class"):
        rlparity.target(TokenLoss)
    with pytest.raises(ValueError, match="not 'token'"):
        rlparity.target(token_loss(family="token"))
