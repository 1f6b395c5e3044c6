"""`unfilled demo`: the main job on simulated data, through the same commands that a user would type."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import unfilled as uf
from unfilled.cli.guard import check_outputs
from unfilled.cli.output import say
from unfilled.data.formats import kinds
from unfilled.data.formats.atomic import replacing, writable_folder

_ROLES = "--id patient --time time --variable test --value result --start admitted"


def demo(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="<DIR>", help="The folder to write into.")] = Path(
        "unfilled-demo"
    ),
) -> None:
    """Write a simulated cohort as CSV files, then train, save and score a model, and write its report."""
    out = out.expanduser()
    events, static, labels, model = (
        out / name for name in ("events.csv", "static.csv", "labels.csv", "demo.unfilled")
    )
    report = out / "report.html"
    writable_folder(out, "out")
    outputs = {path.name: (path, kinds.OTHER) for path in (events, static, labels)}
    check_outputs(outputs | {model.name: (model, kinds.MODEL), report.name: (report, kinds.REPORT)})
    _write(dict(zip((events, static, labels), uf.datasets.simulate(), strict=True)))
    files = [str(events), "--static", str(static), "--labels", str(labels)]
    fit = ["fit", *files, *_ROLES.split(), *"--target died --window 48h --test-size 0.25".split()]
    fit += ["--threshold", "0.2", "--by", "sex", "--out", str(model), "--report", str(report)]
    say(f"Wrote simulated data to {out}. Now running:\n\n  unfilled {shlex.join(fit)}\n")
    if status := context.find_root().command.main(fit, standalone_mode=False):
        raise typer.Exit(status)
    after = (
        ["predict", str(model), *files],
        ["explain", str(model), *files, "--subject", "1001", "--out", str(out / "why.png")],
    )
    say(
        "\nThese scores are on simulated data. Next, try:\n"
        + "".join(f"\n  unfilled {shlex.join(each)}" for each in after)
    )


def _write(frames: dict[Path, Any]) -> None:
    """Write the tables, unless a file in their place holds anything else."""
    texts = {
        path: frame.write_csv(datetime_format="%Y-%m-%d %H:%M").encode() for path, frame in frames.items()
    }
    for path, text in texts.items():
        if path.is_file() and path.read_bytes() not in (text, b""):
            raise uf.InputError(
                f"{path} exists and is not the demo's, so it is left alone. Choose another --out."
            )
    for path, text in texts.items():
        with replacing(path) as file:
            file.write(text)
