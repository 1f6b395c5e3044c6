"""One PhysioNet stay through HTTP and in process, the service's memory over many requests, and a cold `predict`."""

import re
from pathlib import Path

import numpy as np

import unfilled as uf
from benchmarks.default import series
from benchmarks.harness import Table, seconds
from benchmarks.serving import records, served
from benchmarks.speed.latency import frames_of, starting


def measure(run):
    train, test, target, window = series.task(run, "split")
    whole = series.fitted_default(run, train, target, window)
    whole.save(default := run.folder / "served.unfilled")
    whole.member("boosting").save(trees := run.folder / "trees.unfilled")
    stays = [frames_of(run, [each]) for each in test.ids[: run.size(100, 2)].tolist()]
    bodies = [records(events=events, static=static) for events, static in stays]
    with served(default) as (client, _):
        times = [[seconds(ask, client, body), seconds(in_process, whole, body)] for body in bodies]
    over_http, direct = 1000 * np.median(times, axis=0)
    with served(trees, "--log", run.folder / "log") as (client, process):
        sizes = []
        for first, last in run.size([(0, 500), (500, 5_000)], [(0, 1), (1, 2)]):
            for at in range(first, last):
                ask(client, as_patient(bodies[at % len(bodies)], at))
            sizes.append(
                int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
            )
    for frame, name in zip(stays[0], ("events", "static"), strict=True):
        frame.write_csv(run.folder / f"{name}.csv")
    files = [run.folder / "events.csv", "--static", run.folder / "static.csv"]
    commands = (run.size(["predict", each, *files], ["--version"]) for each in (trees, default))
    cold = [starting(run, "-m", "unfilled", *each) for each in commands]
    rows = [
        ["One stay (ms): through HTTP, and in process", over_http, direct],
        ["Memory (MiB): after 5,000 logged requests, and after 500", sizes[1], sizes[0]],
        ["A cold `predict` (s): without a network, and with one", *cold],
    ]
    rows = [[title, f"{one:.1f}", f"{other:.1f}", f"{one / other:.2f}"] for title, one, other in rows]
    return {"costs": Table(["", "First", "Second", "Ratio"], rows)}


def ask(client, body):
    client.post("/predict", json=body).raise_for_status()


def in_process(model, body):
    return uf.predict(model, uf.read_events(body["events"], static=body["static"], like=model))


def as_patient(body, id):
    return {name: [each | {"RecordID": id} for each in rows] for name, rows in body.items()}
