"""Copying a driver out of an adapter."""

import importlib
from pathlib import Path

import pytest

import rlparity.adapters
from rlparity.worker.scripts.source import NotCopyable, copy_source

DRIVERS = Path(__file__).with_name("drivers")


@pytest.fixture
def copied(monkeypatch):
    """The text that a package's `main.run` is copied to. It must give what the original gives."""
    monkeypatch.setattr(rlparity.adapters, "__path__", [*rlparity.adapters.__path__, str(DRIVERS)])

    def copy(package, reserved=()):
        original = importlib.import_module(f"rlparity.adapters.{package}.main").run
        made = copy_source([original], [], reserved)
        text, namespace = "\n".join([*made.imports, made.definitions]), {}
        exec(text, namespace)
        assert namespace[made.names[0]]() == original()
        assert "rlparity" not in text
        assert namespace.keys().isdisjoint(reserved)
        return text

    return copy


def test_only_what_is_used_is_copied_with_its_comments_and_without_annotations(copied):
    assert copied("annotated") + "\n" == (DRIVERS / "annotated_copy.py").read_text(encoding="utf-8")


def test_names_that_clash_are_told_apart(copied):
    copied("clashing", reserved=["batch"])


def test_classes_registrations_and_late_imports_come_along(copied):
    copied("registering")


def test_a_lambda_is_refused():
    with pytest.raises(NotCopyable, match="not a top-level definition"):
        copy_source([lambda: None], [], [])
