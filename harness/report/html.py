"""The report as one HTML file that opens offline."""

from html import escape

from rlparity.model.run import Run
from rlparity.report import markdown


def render(run: Run) -> str:
    return f'<!doctype html><meta charset="utf-8"><pre>{escape(markdown.render(run))}</pre>\n'
