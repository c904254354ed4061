import math
from dataclasses import replace

import pytest
import torch
from in_process import check, subject_of
from live import environment_of, run_cli
from user_files import USER_FILES

import rlparity
from rlparity.host.workers.process import Worker
from rlparity.model.requests import FileSource
from rlparity.model.toy import Toy, TrainToy
from rlparity.references import PPO, GRPOAdvantage
from rlparity.toy.tabular import RESPONSES, Policy, train
from rlparity.worker.evidence.plots import illustrate
from rlparity.worker.evidence.toy_training import train_subject
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.sides.local import LocalSide
from rlparity.worker.targets.loading import load_suite

LOSSES = USER_FILES / "one_of_each_kind.py"


@pytest.fixture(scope="module")
def faulty():
    suite = load_suite(FileSource(path=str(LOSSES)))
    return lambda name: suite.subject(f"one_of_each_kind/{name}")


def trained(subject, calibration=None, **toy):
    request = TrainToy(target=subject.id, toy=Toy(**toy), calibration=calibration)
    return train_subject(LocalSide(subject), request)


def recording_ppo(calls, factor=1.0):
    @rlparity.target(PPO(clip_low=0.2, clip_high=0.2, aggregation="token_mean"))
    def loss(batch):
        ratio, advantages = (batch.logp - batch.old_logp).exp(), batch.advantages
        calls.append((ratio.detach()[batch.mask], batch.old_logp, batch.mask))
        terms = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
        return -factor * terms[batch.mask].mean()

    return subject_of(loss)


def test_reward_and_kl_are_those_worked_out_by_hand():
    uniform = Policy.uniform()
    assert {len(each) for each in RESPONSES} == {1, 2, 3, 4}
    # Position t is reached with probability (2/3)^t, and is the rewarded token one time in three.
    reached = sum((2 / 3) ** t for t in range(4))
    assert uniform.reward() == pytest.approx(reached / 3 / 4)
    skewed = Policy(torch.tensor([0.25, 0.5, 0.25]).double().log().expand(15, 3))
    assert float(skewed.probabilities().sum()) == pytest.approx(1)
    per_token = 0.5 * math.log(0.75) + 0.5 * math.log(1.5)
    assert skewed.kl(uniform) == pytest.approx(per_token * sum(0.75**t for t in range(4)))


def test_each_round_starts_on_policy_and_keeps_its_old_log_probs():
    calls = []
    trained(recording_ppo(calls), rounds=3, updates=4)
    rounds = [calls[-12:][start : start + 4] for start in (0, 4, 8)]
    for (ratio, old_logp, mask), *later in rounds:
        assert (ratio == 1).all()
        assert len(mask.sum(1).unique()) > 1
        assert all(torch.equal(old, old_logp) and (moved != 1).any() for moved, old, _ in later)
    assert not torch.equal(rounds[0][0][1], rounds[1][0][1])


def test_a_seed_repeats_exactly_and_another_differs():
    first, again, other = (trained(recording_ppo([]), rounds=3, seed=s) for s in (1, 1, 2))
    assert first == again
    assert first.target != other.target


def test_updates_stop_on_the_clipping_plateau():
    ratios = []

    def one_good_token(batch):
        logp = batch["logp"].requires_grad_()
        ratio = (logp - batch["old_logp"])[0, 0].exp()
        ratios.append(ratio.item())
        return {"logp": torch.autograd.grad(-torch.minimum(ratio, ratio.clamp(0.8, 1.2)), logp)[0]}

    train(one_good_token, Toy(rounds=1, updates=30, learning_rate=0.05))
    climbing = [ratio for ratio in ratios if ratio <= 1.2]
    assert len(set(climbing)) == len(climbing) > 3
    assert set(ratios[len(climbing) :]) == {ratios[-1]}
    assert 1.2 < ratios[-1] < 1.25


@pytest.mark.parametrize(
    "setting",
    [
        {"rounds": 0},
        {"group_size": 1},
        {"learning_rate": math.nan},
        {"learning_rate": 0.0},
        {"beta": -0.1},
        {"beta": math.nan},
        {"updates": 0},
        {"width": 3},
        {"micro_batches": 5},
        {"width": 4096, "groups": 256},
    ],
    ids=str,
)
def test_impossible_settings_are_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Toy(**setting)


def test_a_correct_policy_loss_learns_and_shows_no_gap():
    result = trained(recording_ppo([]))
    assert result.target.reward[-1] > 0.8
    assert result.target.kl == pytest.approx(result.reference.kl, abs=1e-9)


def test_a_correct_penalty_shows_no_gap(faulty):
    result = trained(faulty("mean_of_means"), rounds=8)
    assert result.calibration.role == "penalty"
    assert result.target.kl == pytest.approx(result.reference.kl, abs=1e-9)


def test_a_shared_calibration_keeps_a_difference_of_scale_between_two_losses():
    old = trained(recording_ppo([]), rounds=3)
    new = trained(recording_ppo([], factor=0.1), old.calibration, rounds=3)
    assert new.target.kl[-1] < old.target.kl[-1] / 2


def test_a_loss_that_gives_nan_stops_and_says_when():
    result = trained(recording_ppo([], factor=math.nan), rounds=3)
    assert result.target.stopped == "the update was not finite in round 1"
    assert len(result.reference.kl) == 4


def test_what_is_not_a_token_loss_is_refused():
    advantage = rlparity.target(GRPOAdvantage(std=None, eps=0))(lambda batch: batch.rewards)
    assert "neither a policy loss nor a penalty" in trained(subject_of(advantage)).refusal


@pytest.mark.live
def test_torchrls_padded_kl_lets_the_policy_drift_further_as_padding_grows():
    request = TrainToy(target="torchrl/grpo", output="loss_kl_to_ref")
    with Worker(environment_of("torchrl")) as worker:
        runs = [worker.ask(replace(request, toy=Toy(width=width))) for width in (4, 8, 16, 32)]
        sound = worker.ask(replace(request, output="loss_objective"))
    correct = [each.reference.kl[-1] for each in runs]
    drifts = [correct[0], *(each.target.kl[-1] for each in runs)]
    assert correct == pytest.approx([correct[0]] * 4)
    assert drifts == sorted(set(drifts))
    assert drifts[-1] > 3 * drifts[0]
    assert sound.target.kl == pytest.approx(sound.reference.kl, abs=1e-4)


def plots_of(subject):
    found = next(
        each for each in check(subject.target, cases=0).findings if each.severity == "wrong"
    )
    return illustrate(Examiner(subject), found)


def test_a_padded_denominator_is_plotted_against_the_width(faulty):
    cause, reward, kl = plots_of(faulty("padded"))
    times_width = [y * width for width, y in zip(cause.x, cause.series["target"], strict=True)]
    assert times_width == pytest.approx([times_width[0]] * len(cause.x), rel=1e-3)
    assert len(set(cause.series["reference"])) == 1
    assert kl.series["target"][-1] > 2 * kl.series["reference"][-1]
    assert reward.caption.startswith("A toy")


def test_swapped_clips_are_plotted_against_the_ratio(faulty):
    cause = plots_of(faulty("swapped"))[0]
    target, reference = (cause.series[f"{name}, A = +1"] for name in ("target", "reference"))
    apart = [x for x, a, b in zip(cause.x, target, reference, strict=True) if abs(a - b) > 1e-3]
    assert apart == [1.21, 1.27]


def test_a_mean_of_means_is_plotted_against_the_micro_batches(faulty):
    cause, _, kl = plots_of(faulty("mean_of_means"))
    assert cause.x_label == "micro-batches"
    assert len(set(cause.series["reference"])) == 1 < len(set(cause.series["target"]))
    assert "in 4 micro-batches" in kl.caption


def test_the_command_prints_both_curves_and_writes_a_page(tmp_path):
    done = run_cli("train", f"{LOSSES}::padded", "--rounds", 10, "--html", tmp_path / "toy.html")
    assert done.returncode == 0, done.stderr
    last = next(line.split() for line in done.stdout.splitlines() if line.split()[0] == "10")
    assert float(last[3]) > 2 * float(last[4])
    assert "A toy" in done.stdout
    assert (tmp_path / "toy.html").read_text().count('class="plot"') == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["verl/policy/gspo", "--learning-rate", "nan"], "learning_rate must be above 0"),
        (["verl"], "not a target's id"),
        ([f"{LOSSES}::paded"], "Did you mean 'one_of_each_kind/padded'?"),
    ],
    ids=["setting", "no id", "typo"],
)
def test_the_command_refuses_wrong_usage(arguments, message):
    done = run_cli("train", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
