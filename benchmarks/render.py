"""The committed figures, and the tables of docs/benchmarks.md that `make figures` renders from them.

`figures/NAME.json` holds a run's `commit`, `processor`, `cores` and `tables`, and any `notes`, which are the figures
that the docs quote in their text.
"""

import json
import platform
import re
import subprocess
from pathlib import Path

from benchmarks.harness import DOCS, HERE, Table
from benchmarks.internals import n_threads

FIGURES = HERE / "figures"
PAGE = DOCS / "benchmarks.md"
MARKED = re.compile(r"^(<!-- table: (\S+) (\S+) -->\n).*?^(<!-- end -->)$", re.DOTALL | re.MULTILINE)
_CELLS = re.compile(r'\[(\n {8,}".*)+\n *\]')
"""The columns or a row of a table, as `json.dumps` indents them."""


def origin():
    """The commit, the processor and the number of its cores that a run would now use."""
    commit = _git("rev-parse", "--short", "HEAD")
    if _git("status", "--porcelain", "--", "../src", "*.py"):
        commit += " with changes"
    return {"commit": commit, "processor": _processor(), "cores": n_threads()}


def write(name, tables, facts):
    """Write a benchmark's figures with one line for each row, and return the path."""
    figures = facts | {"tables": {key: vars(table) for key, table in tables.items()}}
    text = json.dumps(figures, indent=2, ensure_ascii=False)
    text = _CELLS.sub(lambda cells: json.dumps(json.loads(cells[0]), ensure_ascii=False), text)
    path = FIGURES / f"{name}.json"
    path.write_text(text + "\n", "utf-8")
    return path


def read(name):
    """A benchmark's figures, with a `Table` for each of its tables."""
    figures = json.loads((FIGURES / f"{name}.json").read_text("utf-8"))
    return figures | {"tables": {key: Table(**table) for key, table in figures["tables"].items()}}


def markdown(table):
    """A table as Markdown."""
    rule = "|" + "---|" * len(table.columns)
    return "\n".join([_line(table.columns), rule, *map(_line, table.rows)])


def rendered(page):
    """The text of a page, with each marked table as the committed figures have it."""
    return MARKED.sub(_section, page)


def _section(match):
    opening, name, key, closing = match.groups()
    figures = read(name)
    cores = "1 core" if figures["cores"] == 1 else f"{figures['cores']} cores"
    source = f"Measured at {figures['commit']}, on {cores} of {figures['processor']}."
    source += f" To repeat it: `python -m benchmarks {name}`."
    return f"{opening}\n{markdown(figures['tables'][key])}\n\n{source}\n\n{closing}"


def _line(cells):
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def _git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=HERE, text=True).strip()


def _processor():
    info = Path("/proc/cpuinfo")
    if info.exists() and (found := re.search(r"model name\s*: (.+)", info.read_text())):
        return found[1]
    return platform.processor() or platform.machine()


if __name__ == "__main__":
    PAGE.write_text(rendered(PAGE.read_text("utf-8")), "utf-8")
