"""The PhysioNet/Computing in Cardiology Challenge 2012: death in hospital after 48 hours of intensive care."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from unfilled.data.cohort.cohort import Cohort
from unfilled.data.readers.events import read_events
from unfilled.datasets.files import Remote, archived, cache_folder, fetch
from unfilled.datasets.simulated import Tables
from unfilled.errors import InputError

_PUBLISHER = "https://physionet.org/files/challenge-2012/1.0.0/"
_HORN = (
    "https://raw.githubusercontent.com/ExpectationMax/medical_ts_datasets/"
    "051d1cc4d9e657920e0ade31f04ea391571e3fdd/medical_ts_datasets/resources/physionet2012/"
)
_ARCHIVES = {
    "set-a.tar.gz": (6632372, "8cb250f179cd0952b4b9ebcf8954b63d70383131670fac1cfee13deaa13ca920"),
    "set-b.tar.gz": (6652690, "b1637a2a423a8e76f8f087896cfc5fdf28f88519e1f4e874fbda69b2a64dac30"),
    "set-c.tar.gz": (6600293, "a4a56b95bcee4d50a3874fe298bf2998f2ed0dd98a676579573dc10419329ee1"),
}
_SPLITS = {
    "train_listfile.csv": (151983, "9387cb4aa669072c0994ff874d123decdeadf1dfa81bc879b2c170625a5ec669"),
    "val_listfile.csv": (38090, "afc640cd0cdc142a7275d5e2a583b5740a95795d1bf4a851b98964e904d5e3e7"),
    "test_listfile.csv": (47486, "e1afacbd8d985c10fe782633c66b348429db9945064e7ec36b2ccca957d3f9d3"),
}
FILES = {
    name: Remote(site + name, size, sha256)
    for site, files in ((_PUBLISHER, _ARCHIVES), (_HORN, _SPLITS))
    for name, (size, sha256) in files.items()
}
_DESCRIPTORS = ["Age", "Gender", "Height", "ICUType"]
_GENDERS = {0.0: "female", 1.0: "male"}
_UNITS = {1.0: "coronary", 2.0: "cardiac surgery", 3.0: "medical", 4.0: "surgical"}


def physionet2012(folder: str | os.PathLike[str] | None = None) -> Cohort:
    """The 11,988 ICU stays of PhysioNet 2012 that have measurements (Silva et al. 2012; ODC-By 1.0).

    Times are hours from admission. The outcome is `"In-hospital_death"`, and `.labels("split")` is the
    `"train"`, `"val"` or `"test"` of Horn et al. (2020). If the folder has `raindrop_splits.csv`,
    `"raindrop1"` to `"raindrop5"` are the splits of Zhang et al. (2022).

    The files come from `folder`, else from `physionet2012` under `UNFILLED_DATA`. Any that is not there is
    downloaded (20 MB) into `UNFILLED_CACHE`, by default `~/.cache/unfilled`.
    """
    events, static, labels = tables(folder)
    roles: dict[str, Any] = {"id": "RecordID", "time": "hour", "variable": "Parameter", "value": "Value"}
    # The published records repeat some rows, and published results count them.
    return read_events(events, **roles, static=static, labels=labels, start=0, copies="keep")


def tables(folder: str | os.PathLike[str] | None = None) -> Tables:
    """The stays as an events, a static and a labels table."""
    local = _local_folder(folder)
    paths = {name: _path(name, local) for name in FILES}
    rows = pl.concat(_records(paths[f"set-{part}.tar.gz"]) for part in "abc")
    # -1 means unknown. Weight is a descriptor and a series, and is kept as a series.
    rows = rows.filter(
        pl.col("Parameter").is_not_null(), pl.col("Parameter") != "RecordID", pl.col("Value") != -1
    )
    is_static = pl.col("Parameter").is_in(_DESCRIPTORS)
    measured = rows.filter(~is_static, (pl.col("Parameter") != "Weight") | (pl.col("hour") > 0))
    kept = pl.col("RecordID").is_in(measured["RecordID"].unique().implode())
    static = (
        rows.filter(is_static, kept)
        .group_by("RecordID", maintain_order=True)
        .agg(pl.col("Value").filter(pl.col("Parameter") == name).first().alias(name) for name in _DESCRIPTORS)
        .with_columns(pl.col("Gender").replace_strict(_GENDERS), pl.col("ICUType").replace_strict(_UNITS))
    )
    return Tables(rows.filter(~is_static, kept), static, _labels(paths, local).filter(kept))


def _local_folder(folder: str | os.PathLike[str] | None) -> Path | None:
    if folder is None:
        root = os.environ.get("UNFILLED_DATA")
        return Path(root).expanduser() / "physionet2012" if root else None
    for candidate in (Path(folder).expanduser(), Path(folder).expanduser() / "physionet2012"):
        if (candidate / "set-a.tar.gz").is_file():
            return candidate
    raise InputError(
        f"{folder} has no set-a.tar.gz. Give the folder of the archives, or none to download them."
    )


def _path(name: str, local: Path | None) -> Path:
    """Where one of `FILES` is: in the `local` folder, or else in the cache, into which it is downloaded."""
    if local and (local / name).is_file():
        return local / name
    return fetch(FILES[name], cache_folder() / "physionet2012" / name)


def _records(path: Path) -> pl.DataFrame:
    """Every row of one archive's records."""
    text = b"".join(
        b"%b,%b\n" % (name.stem.encode(), line)
        for name, data in archived(path, ".txt")
        if name.stem.isdigit()
        for line in data.split()[1:]
    )
    try:
        schema = {"RecordID": pl.Int64, "hour": pl.String, "Parameter": pl.String, "Value": pl.Float64}
        rows = pl.read_csv(text, has_header=False, schema=pl.Schema(schema))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None
    hours, minutes = (pl.col("hour").str.slice(at, 2).cast(pl.Float64) for at in (0, 3))
    return rows.with_columns(hours + minutes / 60)


def _labels(paths: dict[str, Path], local: Path | None) -> pl.DataFrame:
    labels = pl.concat(
        pl.read_csv(paths[f"{part}_listfile.csv"], glob=False).with_columns(split=pl.lit(part))
        for part in ("train", "val", "test")
    ).with_columns(pl.col("SAPS-I", "SOFA", "Length_of_stay", "Survival").replace(-1, None))
    if local and (raindrop := local / "raindrop_splits.csv").is_file():
        splits = pl.read_csv(raindrop, glob=False).rename(lambda name: name.replace("split", "raindrop"))
        labels = labels.join(splits, on="RecordID", how="left", maintain_order="left")
    return labels
