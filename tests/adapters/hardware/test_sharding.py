from unittest import mock

import torch

from rlparity.adapters.hardware.sharding import as_on_a_stream


def test_a_gather_has_ended_when_it_returns_and_may_write_into_a_parameter():
    parameter, handle = torch.nn.Parameter(torch.zeros(2)), mock.Mock()
    handle.wait.side_effect = lambda: parameter.fill_(1)
    assert as_on_a_stream(lambda async_op: handle)(async_op=True) is handle
    assert parameter.tolist() == [1, 1]
    assert as_on_a_stream(lambda async_op: None)(async_op=False) is None
