"""`check --device cuda` on a real GPU."""

from pathlib import Path

import pytest
from user_files import user_file

from rlparity.host.runs.results import read_result


@pytest.mark.gpu
def test_a_fault_of_the_gpu_is_found_and_a_lost_gpu_costs_one_target(cli, write):
    write("own.py", user_file("on_a_gpu.py"))
    cli("check", "own.py", "--device", "cuda", "--cases", 0, "--jobs", 1)
    run = read_result(Path("reports/latest/result.json"))
    values = {each.target.rpartition("/")[2]: each for each in run.results if each.check == "value"}
    assert {name: each.outcome for name, each in values.items()} == {
        "reads_past_the_row": "error",
        "halves_the_precision": "fail",
        "innocent": "pass",
    }
    assert "left cuda unusable" in values["reads_past_the_row"].reason
    assert {each.target for each in run.findings} == {values["halves_the_precision"].target}
