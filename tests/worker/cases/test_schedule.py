from in_process import subject_of

from rlparity.api import Option, Target, Trainer, training
from rlparity.worker.cases.schedule import fixed_cases

OPTIONS = {"kl": Option(False, [True]), "rank": Option(0, [16]), "critic": Option(True, [False])}


def settings_of_cases(**of_the_trainer):
    target = Target(**training(Trainer(step=print, **of_the_trainer)), options=OPTIONS)
    return [each.settings for each in fixed_cases(subject_of(target))]


def test_a_trainers_combination_gets_a_case_without_the_companions_of_its_settings():
    companions, together = {"rank": {"critic": False}}, {"kl": True, "rank": 16}
    assert together not in settings_of_cases(companions=companions)
    assert together in settings_of_cases(companions=companions, combinations=[together])


def test_a_combination_is_left_out_if_the_release_lacks_one_of_its_settings():
    assert settings_of_cases(combinations=[{"kl": True, "newer": 1}]) == settings_of_cases()


def test_under_lora_each_layout_meets_tied_and_untied_embeddings():
    trainer = Trainer(step=print, layouts=["kl"], lora="rank")
    cases = fixed_cases(subject_of(Target(**training(trainer), options=OPTIONS)))
    both = [each for each in cases if each.settings == {"kl": True, "rank": 16}]
    assert {dict(each.recipe.own)["tied"] for each in both} == {False, True}
