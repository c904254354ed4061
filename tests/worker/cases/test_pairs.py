from itertools import combinations, product

from rlparity.worker.cases.pairs import covering_pairs, covering_values

FACTORS = {name: [False, True] for name in "abcde"} | {"stage": [0, 1, 2, 3]}


def pairs_in(settings):
    return {pair for each in settings for pair in combinations(each.items(), 2)}


def test_every_allowed_pair_is_met_in_few_combinations():
    def allowed(settings):
        return not (settings["a"] and settings["stage"] == 3)

    chosen = covering_pairs(FACTORS, allowed)
    every = [dict(zip(FACTORS, values, strict=True)) for values in product(*FACTORS.values())]
    assert pairs_in(chosen) == pairs_in(filter(allowed, every))
    assert all(map(allowed, chosen))
    assert len(chosen) <= 12


def test_a_lone_factor_takes_each_of_its_values():
    assert covering_pairs({"stage": [0, 1]}, lambda _: True) == [{"stage": 0}, {"stage": 1}]


def test_pairs_that_other_cases_have_need_no_more_combinations():
    every = covering_pairs(FACTORS)
    assert pairs_in(covering_pairs(FACTORS, besides=every[:3]) + every[:3]) == pairs_in(every)
    assert covering_pairs(FACTORS, besides=every) == []


def test_too_many_combinations_to_list_are_still_covered():
    factors = {name: [0, 1, 2] for name in "abcdefghij"}
    assert len(pairs_in(chosen := covering_pairs(factors))) == 45 * 9
    assert len(chosen) <= 30


def test_each_value_is_met_in_as_few_combinations_as_the_longest_factor_needs():
    chosen = covering_values({"stage": [0, 1, 2], "packed": [False, True]}, lambda _: True)
    assert sorted(each["stage"] for each in chosen) == [1, 2]
    assert any(each["packed"] for each in chosen)
