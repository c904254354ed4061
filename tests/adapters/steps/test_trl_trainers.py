"""The steps of TRL's trainers other than GRPO's."""

import json
import tomllib

import pytest
from doc_examples import ROOT
from live import run_cli
from release_runs import search

from rlparity.adapters.trl.step.targets import generating, on_data

STEPS = [f"step/{name}" for name in on_data.BUILDERS | generating.BUILDERS]


@pytest.mark.live
def test_from_the_text_of_conversations_the_gradient_is_the_references():
    found = search("trl", ["step/sft_chat"], only_defaults=True)
    assert (found.wrong(), found.outcomes("step/sft_chat")["gradient"]) == ([], "pass")


@pytest.mark.history
def test_on_scores_and_on_whole_distributions_only_gkds_ranks_are_at_fault():
    found = search("trl", ["step/reward", "step/gkd"], only_defaults=True)
    assert [(f.target, f.diagnosis) for f in found.wrong()] == [
        ("trl/step/gkd", "Is divided by the number of ranks.")
    ]
    assert found.failing("step/reward", "gradient") == []


@pytest.mark.history
def test_on_five_seeds_each_finding_is_one_that_was_judged():
    accepted = tomllib.loads((ROOT / ".ci/accepted.toml").read_text(encoding="utf-8"))
    found = search("trl", STEPS, seeds=range(300, 305), cases=40)
    assert found.errors == set()
    assert {each.id for each in found.wrong()} <= {each["id"] for each in accepted["finding"]}
    print(sum(result.cases for each in found.checked for result in each.results), "verdicts")


@pytest.mark.history
def test_gkd_dropped_tokens_and_averaged_each_micro_batch_alone_until_1_7(tmp_path):
    (tmp_path / "gkd.yaml").write_text("model_name_or_path: any\nlmbda: 0.0")

    def found_on(version):
        run_cli("preflight", "gkd.yaml", "--upstream", f"trl=={version}", "--seed", 0, cwd=tmp_path)
        result = json.loads((tmp_path / "reports/latest/result.json").read_text())
        return [(each["checks"], each["diagnosis"]) for each in result["findings"]]

    assert {"gradient", "split"} <= set(found_on("1.6.0")[0][0])
    assert found_on("1.7.0") == [(["split"], "Is divided by the number of ranks.")]


@pytest.mark.history
def test_golds_uld_gives_its_formula_in_one_piece_and_grows_with_the_micro_batches():
    found = search("trl", ["step/gold_uld"])
    (finding,) = found.wrong()
    assert "multiplied by the number of micro-batches" in finding.diagnosis
    assert found.outcomes("step/gold_uld")["gradient"] == "pass"


@pytest.mark.history
@pytest.mark.parametrize("step", ["step/cpo", "step/orpo"])
def test_in_1_9_a_long_pair_was_cut_by_the_length_of_its_answer_and_not_of_its_prompt(step):
    def is_cut_wrongly(subject):
        found = search(subject, [step], only_defaults=True, varying=["max_length"])
        assert found.errors == set()
        return any("max_length" in each.settings for each in found.wrong())

    assert (is_cut_wrongly("trl==1.9.0"), is_cut_wrongly("trl")) == (True, False)


@pytest.mark.history
def test_in_1_9_ktos_liger_loss_had_no_reference_model_under_lora():
    both = {"use_peft": True, "use_liger_kernel": True}
    found = search("trl==1.9.1", ["step/kto"], only_defaults=True, varying=list(both))
    assert found.failing("step/kto", "gradient") == [both]


@pytest.mark.history
def test_only_online_dpo_cuts_a_row_that_fits():
    steps = [f"step/{name}" for name in ("reward", "online_dpo", "gold", "iw_opd", "sdft", "sdpo")]
    found = search("trl", steps, only_defaults=True, varying=["tight_limits"])
    cut = [(each.target, each.stage) for each in found.wrong() if "tight_limits" in each.settings]
    assert (cut, found.errors) == ([("trl/step/online_dpo", "log-probs")], set())
