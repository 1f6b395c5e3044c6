"""Runs the examples of the manual, and writes what they print and draw into it: `make outputs`.

A block marked `output` holds the stdout of the Python or shell block before it. A picture that a page shows is
copied here if the page's code saves it under that name.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

from unfilled.cli import main

DOCS = Path(__file__).parent
BLOCK = re.compile(r"(```(python|sh)\n((?:(?!```).)*)```\n)(\n```output\n.*?```\n)?", re.DOTALL)


def run_commands(text):
    for line in text.replace("\\\n", "").splitlines():
        try:
            main(shlex.split(line, comments=True)[1:])
        except SystemExit as stop:
            if stop.code:
                raise


def wrapped(text):
    """Long sentences on several lines, as a terminal shows them. Tables and commands stay as they are."""
    return "\n".join(
        line if "  " in line else textwrap.fill(line, 110) for line in text.rstrip().splitlines()
    )


def with_outputs(text):
    names = {"__name__": __name__}

    def block(found):
        whole, language, code, shown = found.groups()
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if language == "python":
                exec(code, names)
            elif shown or code.startswith("unfilled demo"):
                run_commands(code)
        return f"{whole}\n```output\n{wrapped(printed.getvalue())}\n```\n" if shown else whole

    return BLOCK.sub(block, text)


if __name__ == "__main__":
    for page in [Path(name).absolute() for name in sys.argv[1:]] or sorted(DOCS.absolute().glob("*.md")):
        if "```output" not in (text := page.read_text("utf-8")):
            continue
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.write_text(with_outputs(text), "utf-8")
            for name in re.findall(r"!\[.*?\]\((.*?)\)", text):
                if Path(name).exists():
                    shutil.copy(name, page.parent)
