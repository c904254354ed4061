import sys


def test_imports():
    assert "rlparity.pytest_plugin.plugin" in sys.modules
    assert not {"torch", "pydantic", "typer", "rich", "rlparity.api"} & set(sys.modules)
