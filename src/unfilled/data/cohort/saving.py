"""A reader's samples as files in a folder. Nothing in them is run, and the large arrays are mapped and not read."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells.clock import Clock
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.patterns import Event
from unfilled.data.cells.roles import Roles
from unfilled.data.cohort import mapped
from unfilled.data.cohort.history import EventHistory, Onsets
from unfilled.data.cohort.samples import Samples, UsualEndings
from unfilled.data.cohort.store import Store
from unfilled.errors import Suspicion

MANIFEST = "cohort.json"
"""It is written last, so a folder without it is of a build that did not finish."""

_OF_STORE = ("offsets", "time", "code", "number", "code_variable")
_OF_SAMPLES = ("subject", "start", "end", "stay")
_OF_HISTORY = ("subject", "time", "kind")


def write(samples: Samples, folder: Path, source: str) -> None:
    """Write what the folder does not hold yet. `source` is a hash of all that the samples come from."""
    store = samples.store
    history = samples.history
    notes = samples.notes
    arrays = {name: getattr(store, name) for name in _OF_STORE}
    arrays |= {name: getattr(samples, name) for name in _OF_SAMPLES}
    arrays |= {f"history-{name}": getattr(history, name) for name in _OF_HISTORY}
    for at, onsets in enumerate(samples.onsets.values()):
        arrays |= {f"onsets-{at}-{name}": array for name, array in onsets._asdict().items()}
    for name, array in arrays.items():
        if array is not None and not (path := folder / f"{name}.npy").exists():
            np.save(path, array)
    for at, column in enumerate(
        [pl.Series(samples.ids), pl.Series(samples.groups), *samples.outcomes.values()]
    ):
        column.to_frame("cells").write_ipc(folder / f"column-{at}.arrow")
    manifest = {
        "source": source,
        "arrays": [name for name, array in arrays.items() if array is not None],
        "store": {name: getattr(store, name) for name in ("code_word", "code_form", "variables")}
        | {"columns": sorted(store.columns), "categorical": sorted(store.categorical)},
        "computed": [store.birth_code, store.elapsed_code],
        "clock": store.clock and store.clock.kind,
        "glossary": asdict(store.glossary),
        "roles": samples.roles.state(),
        "notes": [notes.lines, notes.quiet, notes.suspicions],
        "outcomes": list(samples.outcomes),
        "unreadable": samples.unreadable,
        "changing": sorted(samples.changing),
        "onsets": list(samples.onsets),
        "history": history.names,
        "endings": samples.endings,
    }
    (unfinished := folder / f"{MANIFEST}.part").write_text(json.dumps(manifest), "utf-8")
    for path in folder.iterdir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    unfinished.replace(folder / MANIFEST)


def read(folder: Path, source: str) -> Samples | None:
    """The samples in a folder; `None` if they are from another `source`, or if it is unfinished or damaged."""
    try:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        return _samples(manifest, folder) if manifest["source"] == source else None
    except (OSError, EOFError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError):
        return None


def _samples(manifest: dict[str, Any], folder: Path) -> Samples:
    arrays: dict[str, Any] = {name: mapped.opened(folder / f"{name}.npy") for name in manifest["arrays"]}
    ids, groups, *outcomes = (
        pl.read_ipc((folder / f"column-{at}.arrow").read_bytes()).to_series()
        for at in range(2 + len(manifest["outcomes"]))
    )
    own = manifest["store"]
    ancestors = manifest["glossary"]["ancestors"]
    store = Store(
        **{name: arrays[name] for name in _OF_STORE},
        **{name: tuple(own[name]) for name in ("code_word", "code_form", "variables")},  # type: ignore[arg-type]
        columns=frozenset(own["columns"]),
        categorical=frozenset(own["categorical"]),
        clock=manifest["clock"] and Clock(manifest["clock"]),
        birth_code=manifest["computed"][0],
        elapsed_code=manifest["computed"][1],
        glossary=Glossary(
            manifest["glossary"]["names"],
            ancestors and {code: tuple(each) for code, each in ancestors.items()},
            manifest["glossary"]["value_labels"],
        ),
        folder=folder,
    )
    notes = Notes()
    notes.lines, notes.quiet, suspicions = manifest["notes"]
    notes.suspicions = [Suspicion(*each) for each in suspicions]
    return Samples(
        store,
        ids=ids.to_numpy(),
        groups=groups.to_numpy(),
        **{name: np.array(arrays[name]) for name in _OF_SAMPLES if name in arrays},  # type: ignore[arg-type]
        outcomes={name: each.alias(name) for name, each in zip(manifest["outcomes"], outcomes, strict=True)},
        unreadable=manifest["unreadable"],
        roles=Roles.from_state(manifest["roles"]),
        notes=notes,
        changing=frozenset(manifest["changing"]),
        onsets={
            name: Onsets(*(arrays[f"onsets-{at}-{part}"] for part in Onsets._fields))
            for at, name in enumerate(manifest["onsets"])
        },
        history=EventHistory(
            **{name: arrays[f"history-{name}"] for name in _OF_HISTORY},
            names=list(map(tuple, manifest["history"])),
        ),
        endings=UsualEndings(*(each and Event(each) for each in manifest["endings"])),
    )


def hashed(facts: Any) -> str:
    """A short name for plain values, by which a folder or a file of stored results is found again."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:20]
