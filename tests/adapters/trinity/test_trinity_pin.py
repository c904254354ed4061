from collections import Counter
from pathlib import Path

import pytest
from release_runs import search

pytestmark = pytest.mark.live

BESIDE = Path(__file__).with_name("beside")

ADDED = {"policy/unmasked", "policy/needs_returns", "policy/moved"}


SEARCHED = ("policy/dpo", "policy/sapo", "policy/unmasked", "policy/moved", "advantage/ppo")


@pytest.fixture(scope="module")
def pin():
    plugins = [BESIDE / "own_losses.py"]
    return search("trinity", SEARCHED, plugins=plugins, figures=BESIDE / "figures.py")


@pytest.fixture(scope="module")
def figures(pin):
    return pin.figures


def test_ppo_clips_two_of_three_tokens(figures):
    assert figures["ppo"] == pytest.approx([-0.5, 0, -1.1 / 3, 0], abs=1e-6)


def test_the_fallback_is_reinforce_whatever_the_old_log_probs_and_the_sequence_mask(figures):
    assert figures["fallback"] == pytest.approx([-1 / 3, -1 / 3, -1 / 3, 1 / 3])
    assert figures["fallback, drifted"] == figures["fallback"]


def test_the_same_rows_twice_in_two_micro_batches_double_the_loss(figures):
    assert figures["twice"][0] == pytest.approx(-1.0)


def test_dpo_lets_the_margins_of_two_pairs_cancel(figures):
    assert figures["dpo"][0] == pytest.approx(0.6931, abs=1e-4)


def test_gae_bootstraps_from_a_masked_value(figures):
    assert figures["gae"][0][0] == pytest.approx(4.8125)


def test_a_duplicated_group_keeps_its_advantages(figures):
    expected = [0, 0, -(0.5**0.5), 0.5**0.5]
    assert [row[0] for row in figures["skipping"]] == pytest.approx(expected, abs=1e-5)


def test_every_entry_that_trinity_ships_has_a_reference(pin):
    shipped = [entry for entry in pin.coverage if entry.name not in ADDED]
    kinds = Counter(entry.name.partition("/")[0] for entry in shipped)
    assert kinds == {"policy": 15, "kl": 7, "entropy": 3, "advantage": 18}
    assert {entry.level for entry in shipped} == {"reference"}
    assert pin.unexplained == []


def test_a_loss_with_an_unknown_input_is_left_out_with_the_reason(pin):
    (entry,) = (entry for entry in pin.coverage if entry.name == "policy/needs_returns")
    assert entry.level == "none"
    assert "it takes returns" in entry.reason


def test_an_entry_that_does_not_import_gives_error_for_its_own_target_alone(pin):
    assert pin.unfit == {"trinity/policy/moved"}


def test_a_loss_that_a_user_registers_gets_the_laws(pin):
    assert [finding.checks for finding in pin.wrong("policy/unmasked")] == [["padding"]]


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("policy/dpo", "count as one pair"),
        ("policy/dpo", "number of micro-batches"),
        ("policy/sapo", "detached gate"),
        ("advantage/ppo", "across a hole"),
    ],
)
def test_the_search_finds_and_names_a_fault(pin, target, words):
    assert any(words in (finding.diagnosis or "") for finding in pin.wrong(target))


def test_gae_is_right_with_the_default_gamma_and_lambda(pin):
    found = pin.wrong("advantage/ppo")
    needed = [settings for each in found for settings in (each.settings, *each.also_with)]
    assert {name for settings in needed for name in settings} == {"gamma", "lam"}
    assert {} not in needed
