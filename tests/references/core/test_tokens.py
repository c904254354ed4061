import pytest
from reference_cases import gradient, tokens_of, value, with_ratios

from rlparity.references import DPPO, PPO, BehaviourCloning

WITH_EMPTY_ROW = {"logp": [[-1.0, -2.0, -3.0], [], [-6.0]]}


@pytest.mark.parametrize(
    ("aggregation", "empty_rows", "loss"),
    [
        ("token_mean", None, 3),
        ("token_sum", None, 12),
        ("seq_mean_token_mean", "skip", 4),
        ("seq_mean_token_mean", "count", 8 / 3),
        ("seq_mean_token_sum", "skip", 6),
        ("seq_mean_token_sum", "count", 4),
        ("seq_sum_token_mean", None, 8),
        ("per_row_mean", None, [2, 0, 6]),
        ("per_row_sum", None, [6, 0, 6]),
        ("per_token", None, [1, 2, 3, 6]),
    ],
)
def test_aggregations(aggregation, empty_rows, loss):
    cloning = BehaviourCloning(aggregation=aggregation, empty_rows=empty_rows)
    assert value(cloning, WITH_EMPTY_ROW) == pytest.approx(loss)


@pytest.mark.parametrize("aggregation", ["token_mean", "seq_mean_token_mean"])
def test_a_batch_without_tokens_has_no_loss(aggregation):
    assert value(BehaviourCloning(aggregation=aggregation), {"logp": [[], []]}) == 0


def test_in_a_mean_over_rows_micro_batches_weigh_as_many_rows_as_they_hold():
    grpo = PPO(clip_low=0.2, clip_high=0.2, aggregation="seq_mean_token_mean")
    ratios, advantages = [[1.1, 0.9], [1.0], [0.5, 1.1, 1.0]], [1.0, -2.0, 3.0]
    one = gradient(grpo, with_ratios(ratios[:1], advantages[:1]))
    two = gradient(grpo, with_ratios(ratios[1:], advantages[1:]))

    def accumulated(first, second):
        return [first * slope for slope in one] + [second * slope for slope in two]

    whole = gradient(grpo, with_ratios(ratios, advantages))
    assert accumulated(1 / 3, 2 / 3) == pytest.approx(whole)
    assert accumulated(1 / 2, 1 / 2) != pytest.approx(whole)


def test_the_scale_of_a_loss_is_its_weighted_absolute_terms_with_a_floor():
    ppo = PPO(clip_low=None, clip_high=None, aggregation="token_mean")
    expected = ppo(tokens_of(with_ratios([[1.0, 1.0]], [[3.0, -3.0]])))
    assert (expected.value.item(), expected.scale.item()) == pytest.approx((0, 3.1))


def test_a_clip_records_each_tokens_relative_distance_from_both_edges():
    tokens = tokens_of(with_ratios([[1.2, 0.8]], [1.0]))
    PPO(clip_low=0.2, clip_high=0.2, aggregation="token_mean")(tokens)
    margins = sorted(edge.margin.tolist() for edge in tokens.edges)
    assert margins == [pytest.approx([0, -1 / 3]), pytest.approx([0.5, 0])]
    assert not any(edge.jumps for edge in tokens.edges)


def test_a_gate_records_edges_at_which_the_value_jumps():
    tokens = tokens_of(with_ratios([[1.2]], [1.0]))
    DPPO(mask_low=0.2, mask_high=0.2, aggregation="token_mean")(tokens)
    assert [edge.jumps for edge in tokens.edges] == [True, True]


def test_a_missing_field_is_named():
    with pytest.raises(AttributeError, match="old_logp"):
        value(PPO(clip_low=0.2, clip_high=0.2, aggregation="token_mean"), WITH_EMPTY_ROW)
