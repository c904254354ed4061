"""Without a GPU: the function targets on a simulated device give what they give on the CPU."""

import pytest
from release_runs import asked_of_each

from rlparity.host.upstreams.spec import upstream_names

# The simulation has no nested tensors, `torch.func` or Triton, and not every way to make a tensor.
BEYOND_IT = (
    *("verl/sft", "verl/distillation", "verl/head/triton", "liger/triton"),
    *(f"liger/chunked/{name}" for name in ("dpo", "cpo", "simpo", "orpo", "kto", "jsd", "cosine")),
)


@pytest.mark.history
@pytest.mark.parametrize("name", upstream_names())
def test_no_target_mixes_devices_or_gives_other_numbers(name):
    found = asked_of_each(name, "on_a_second_device", lambda id: not id.startswith(BEYOND_IT))
    assert found
    assert {id: differences for id, differences in found.items() if differences} == {}
