import pytest
from quality.mutants.campaign import edit_between
from quality.mutants.messages import Module
from quality.mutants.population import mutants_of
from quality.mutants.tally import count, interval


def edits(line, operator):
    source = f"class Loss:\n    def f(self, x: int | None = 1):\n        é = 'é'; {line}\n"
    mutants = mutants_of("up", Module("up/loss.py", source, {3}))
    found = [edit_between(source, m.source()) for m in mutants if operator in m.id]
    return [each.rpartition("; ")[2] for each in found]


@pytest.mark.parametrize(
    ("line", "operator", "expected"),
    [
        ("x.exp().detach()", "drop_detach", ["(x.exp())"]),
        ("x.clamp(min=1)", "drop_clamp", ["(x)"]),
        ("torch.clamp(x + y, 0, 1) * z", "drop_clamp", ["(x + y) * z"]),
        ("x * loss_mask.float()", "drop_mask", ["(x)"]),
        ("x * mask.sum()", "drop_mask", []),
        ("torch.where(~mask, 0, x)", "drop_mask", ["(x)"]),
        ("x[mask]", "drop_mask", ["(x)"]),
        ("verl_F.masked_mean(x, m)", "swap_sum", ["(verl_F.masked_sum(x, m))"]),
        ("torch.maximum(x, y)", "swap_min", ["(torch.minimum(x, y))"]),
        ("x.sum(-1)", "change_axis", ["x.sum((0))"]),
        ("torch.sum(x, dim=0)", "change_axis", ["torch.sum(x, dim=(-1))"]),
        ("x * y", "Binary", ["x + y", "x - y", "x / y"]),
        ("x < y", "Comparison", ["x <= y", "x > y"]),
        ("x", "", []),
    ],
)
def test_an_operator_edits_the_body_and_never_the_signature(line, operator, expected):
    assert edits(line, operator) == expected


def test_unexecuted_lines_are_counted_apart_and_unexecuted_functions_not_at_all():
    source = "def f(x):\n    if x:\n        return -x\n\n\ndef g(x):\n    return -x\n"
    mutants = mutants_of("up", Module("up/loss.py", source, {2}))
    assert [(m.id, m.executed) for m in mutants] == [
        ("up/loss.py:3:ReplaceUnaryOperator_Delete_USub:1", False),
        ("up/loss.py:2:AddNot:1", True),
    ]


def test_crashes_and_equivalents_are_neither_catches_nor_misses():
    rest = {"upgrade": False, "only_metrics": False, "own_tests": None}
    checks = {"a": "caught", "b": "crashed", "c": "survived", "d": "survived"}
    counts = count([{"id": k, "check": v, **rest} for k, v in checks.items()], {"c": "the same"})
    assert [counts[k] for k in ("sample", "crashed", "equivalent", "judged", "check")] == [
        4,
        1,
        1,
        2,
        1,
    ]


def test_the_interval_is_wilsons():
    assert interval(50, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
