"""Copying a driver out of an adapter."""

import importlib
import sys
from textwrap import dedent

import pytest

import rlparity.adapters
from rlparity.worker.scripts.excerpt import read_module
from rlparity.worker.scripts.source import NotCopyable, copy_source


@pytest.fixture
def copied(tmp_path, monkeypatch):
    """The text that `main.run` is copied to. It must give what the original gives."""
    monkeypatch.setattr(rlparity.adapters, "__path__", [*rlparity.adapters.__path__, str(tmp_path)])

    def copy(reserved=(), **modules):
        (tmp_path / "sample").mkdir()
        for name, text in {"__init__": "", **modules}.items():
            (tmp_path / f"sample/{name}.py").write_text(dedent(text), encoding="utf-8")
        original = importlib.import_module("rlparity.adapters.sample.main").run
        made = copy_source([original], [], reserved)
        text, namespace = "\n".join([*made.imports, made.definitions]), {}
        exec(text, namespace)
        assert namespace[made.names[0]]() == original()
        assert "rlparity" not in text
        assert namespace.keys().isdisjoint(reserved)
        return text

    yield copy
    read_module.cache_clear()
    for name in [name for name in sys.modules if name.startswith("rlparity.adapters.sample")]:
        del sys.modules[name]


def test_only_what_is_used_is_copied_with_its_comments_and_without_annotations(copied):
    text = copied(
        main="""
        import json
        import math
        from functools import cache
        from rlparity.api import Settings

        UNUSED = json.dumps(1)
        SCALE: float = 2.0

        @cache
        def run(sign: str = "−", *more: Settings, by: "int" = 3) -> dict[str, Settings]:
            # the reason
            root: float = math.sqrt(by)  # type: ignore[misc]
            return {sign: SCALE * root}
        """
    )
    assert text == dedent(
        """\
        import math
        from functools import cache

        SCALE = 2.0


        @cache
        def run(sign="−", *more, by=3):
            # the reason
            root = math.sqrt(by)
            return {sign: SCALE * root}"""
    )


def test_names_that_clash_are_told_apart(copied):
    copied(
        reserved=["batch"],
        one="from math import floor as cut\ndef size(): return cut(1.5)\ndef batch(): return 7",
        two="from math import ceil as cut\nmax = 3\ndef size(): return cut(1.5) * max",
        main="""
        import rlparity.adapters.sample.two
        from . import one

        def run():
            size = [size * 2 for size in range(one.size() + 1)]
            return size, rlparity.adapters.sample.two.size(), f"é{one.batch()}", max(1, 2)
        """,
    )


def test_classes_registrations_and_late_imports_come_along(copied):
    copied(
        base="""
        from dataclasses import dataclass
        from typing import ClassVar
        from rlparity.api import Settings

        KINDS = {}
        try:
            from math import no_such_name as root
        except ImportError:
            from math import sqrt as root

        @dataclass
        class Base:
            settings: Settings
            count: ClassVar[int] = 4
            root: int = 1

            def child(self):
                return Child(root(self.count), self.root)

        class Child(Base):
            pass

        KINDS["base"] = Base
        """,
        main="""
        def run():
            from rlparity.adapters.sample.base import KINDS

            return vars(KINDS["base"]({}, 2).child())
        """,
    )


def test_a_lambda_is_refused():
    with pytest.raises(NotCopyable, match="not a top-level definition"):
        copy_source([lambda: None], [], [])
