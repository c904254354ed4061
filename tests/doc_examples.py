"""The fenced examples of the docs, so that tests run what readers are shown."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
_FENCE = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def _fences(page):
    return _FENCE.findall((ROOT / page).read_text(encoding="utf-8"))


def blocks(page, language):
    found = [text for kind, _, text in _fences(page) if kind == language]
    assert found, f"{page} has no {language} example"
    return found


def write_files(page, folder):
    """Writes each example that has a title to the file of that name, and returns the names."""
    files = {title: text for _, title, text in _fences(page) if title}
    assert files, f"{page} has no example with a title"
    for title, text in files.items():
        (folder / title).parent.mkdir(parents=True, exist_ok=True)
        (folder / title).write_text(text, encoding="utf-8")
    return list(files)
