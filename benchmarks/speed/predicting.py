"""Predicting and explaining with `"auto"`, beside the first release. Each has its own default model."""

from benchmarks.data import sepsis_files
from benchmarks.first_release import both, icu_files
from benchmarks.harness import Table


def measure(run):
    hours, stays = both(run, "hours", sepsis_files(run)), both(run, "stays", icu_files(run))
    rows = [
        row("Sepsis at every hour (ms an hour)", [1000 * each["predicting"] / each["n"] for each in hours]),
        row("PhysioNet 2012 (ms a stay)", [1000 * each["predicting"] / each["n"] for each in stays]),
        row("Explaining one stay of that (s)", [each["explaining"] for each in stays]),
    ]
    for name, (first, now) in (("sepsis", hours), ("PhysioNet 2012", stays)):
        run.notes.append(f"On {name}, the test AUROC is {now['auroc']:.3f}, and was {first['auroc']:.3f}.")
    return {"times": Table(["", "First release", "Now", "Times as fast"], rows)}


def row(label, times):
    return [label, *times, f"{times[0] / times[1]:.1f}"]
