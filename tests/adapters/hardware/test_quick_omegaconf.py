from copy import deepcopy

import pytest
from omegaconf import DictConfig, ListConfig, OmegaConf, _impl, _utils, base
from omegaconf.errors import ConfigAttributeError

from rlparity.adapters.hardware import quick_omegaconf


def install(monkeypatch):
    patched = {DictConfig: "__deepcopy__", ListConfig: "__deepcopy__", base: "parse"}
    for owner, name in (patched | {_utils: "parse", _impl: "_resolve_container_value"}).items():
        monkeypatch.setattr(owner, name, getattr(owner, name))
    quick_omegaconf.install()


def test_a_quick_resolution_gives_what_omegaconfs_own_does(monkeypatch):
    def resolved():
        plain = {"n": 1, "none": None, "missing": "???", "text": "$n {n}", "escaped": r"\${n}"}
        section = {"up": "${n}", "within": "a${n}b", "list": [2, "${n}", {"c": "${..0}"}]}
        root = OmegaConf.create(plain | {"whole": "${a}", "a": section})
        OmegaConf.resolve(root)
        return OmegaConf.to_container(root, resolve=False)

    theirs = resolved()
    install(monkeypatch)

    assert resolved() == theirs
    assert theirs["whole"] == {"up": 1, "within": "a1b", "list": [2, 1, {"c": 2}]}


def test_a_quick_copy_is_apart_from_its_original_and_keeps_parent_and_flags(monkeypatch):
    install(monkeypatch)
    root = OmegaConf.create({"n": 1, "a": {"up": "${n}", "b": 2, "own": ["${..b}", {"c": None}]}})
    OmegaConf.set_struct(root, True)

    copy = deepcopy(root.a)
    copy.b, copy.own[1].c, root.n = 3, 4, 5

    assert OmegaConf.to_object(copy) == {"up": 5, "b": 3, "own": [3, {"c": 4}]}
    assert OmegaConf.to_object(root.a) == {"up": 5, "b": 2, "own": [2, {"c": None}]}
    with pytest.raises(ConfigAttributeError):
        copy.unknown = 1
