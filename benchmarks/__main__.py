"""Runs one benchmark: `python -m benchmarks speed.latency [--smoke]`."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import harness, render


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run one benchmark.")
    parser.add_argument("name", choices=harness.names())
    parser.add_argument("arguments", nargs="*", help="the benchmark's own; with any, no figures are written")
    parser.add_argument("--smoke", action="store_true", help="run on tiny data, and write no figures")
    options = parser.parse_args(argv)

    origin = render.origin()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if options.smoke else harness.results_folder()
        run = harness.Run(folder, smoke=options.smoke)
        try:
            tables = harness.measure(options.name, run, *options.arguments)
        except harness.MissingDataError as error:
            sys.exit(str(error))
    print(*map(render.markdown, tables.values()), *run.notes, sep="\n\n")
    if not options.smoke and not options.arguments:
        path = render.write(options.name, tables, origin | {"notes": run.notes})
        print(f"\nWrote {path}. Run `make figures`, and check the text around its tables.")


if __name__ == "__main__":
    main()
