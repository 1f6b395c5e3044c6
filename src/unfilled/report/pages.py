"""HTML from plain parts. Every text is escaped, and pictures are images, so a page runs and fetches nothing."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2

from unfilled.errors import printable
from unfilled.report.text import Grid


class Picture(NamedTuple):
    title: str
    caption: str
    source: str
    """A data URI."""


class Section(NamedTuple):
    title: str
    parts: Sequence[Any]
    """Each a paragraph's text, a `Grid`, or a list of `Picture`s."""


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("unfilled.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["printable"] = lambda text: printable(text, 2_000)
    environment.tests["grid"] = lambda part: isinstance(part, Grid)
    return environment


def page(title: str, lead: str, sections: Sequence[Section]) -> str:
    return _templates().get_template("page.html").render(title=title, lead=lead, sections=sections)


def fragment(parts: Sequence[Any]) -> str:
    """For a notebook."""
    return _templates().get_template("fragment.html").render(parts=parts)
