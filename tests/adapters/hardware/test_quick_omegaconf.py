from copy import deepcopy

import pytest
from omegaconf import DictConfig, ListConfig, OmegaConf, _utils, base
from omegaconf.errors import ConfigAttributeError

from rlparity.adapters.hardware import quick_omegaconf


def test_a_quick_copy_is_apart_from_its_original_and_keeps_parent_and_flags(monkeypatch):
    patched = {DictConfig: "__deepcopy__", ListConfig: "__deepcopy__", base: "parse"}
    for owner, name in (patched | {_utils: "parse"}).items():
        monkeypatch.setattr(owner, name, getattr(owner, name))
    quick_omegaconf.install()
    root = OmegaConf.create({"n": 1, "a": {"up": "${n}", "b": 2, "own": ["${..b}", {"c": None}]}})
    OmegaConf.set_struct(root, True)

    copy = deepcopy(root.a)
    copy.b, copy.own[1].c, root.n = 3, 4, 5

    assert OmegaConf.to_object(copy) == {"up": 5, "b": 3, "own": [3, {"c": 4}]}
    assert OmegaConf.to_object(root.a) == {"up": 5, "b": 2, "own": [2, {"c": None}]}
    with pytest.raises(ConfigAttributeError):
        copy.unknown = 1
