"""Each faulty loss is caught, with its severity, a small witness and no false diagnosis."""

from statistics import median

import pytest
from in_process import check, wrong
from quality.faulty_losses import FAULTY

from rlparity.host.limits import DEFAULT_CASES


def caught(name, seed, cases, **plan):
    fault = FAULTY[name]
    checked = check(fault.function, seed, cases, **plan)
    found = [f for f in checked.findings if fault.check in f.checks]
    found = [f for f in found if f.severity == fault.severity]
    assert found, f"{name} was missed on seed {seed}"
    assert len(wrong(checked)) == (fault.severity == "wrong"), "one fault is one finding"
    finding = found[0]
    assert finding.witness.rows * finding.witness.width <= fault.slots
    if fault.diagnosis is None:
        assert finding.diagnosis is None
    else:
        assert fault.diagnosis in finding.diagnosis
    return finding


@pytest.mark.parametrize("name", FAULTY)
def test_the_fixed_cases_catch(name):
    assert caught(name, seed=0, cases=0).cases_to_find <= 55


@pytest.mark.gpu
@pytest.mark.parametrize("name", FAULTY)
def test_they_catch_the_same_on_a_gpu(name):
    if name == "rounding_amplified_into_a_signal":
        pytest.skip("its size is that of the device's own rounding of a mean")
    caught(name, seed=0, cases=0, device="cuda")


@pytest.mark.power
def test_all_are_caught_on_ten_seeds_in_a_median_of_ten_cases(capsys):
    by_name = {name: [caught(name, seed, DEFAULT_CASES) for seed in range(10)] for name in FAULTY}
    findings = [finding for found in by_name.values() for finding in found]
    cases = [finding.cases_to_find for finding in findings]
    slots = [finding.witness.rows * finding.witness.width for finding in findings]
    with capsys.disabled():
        print(
            f"\n{len(FAULTY)} faulty losses, 10 seeds: caught in a median of {median(cases)} cases "
            f"(at most {max(cases)}), with a median witness of {median(slots)} slots; "
            f"{sum(bool(found[0].diagnosis) for found in by_name.values())} diagnosed"
        )
    assert median(cases) <= 10
    # A fault at the edge of the tolerance may fail `value` on some seeds only, which renames it.
    for found in by_name.values():
        assert len({each.id for each in found}) == len({each.checks[0] for each in found})
