"""Saving and loading."""

import datetime as dt
import json
import os
import zipfile

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import python, quick

REFIT = """
import sys, json, torch
sys.path.insert(0, sys.argv[1])
import unfilled as uf
from helpers import planted, quick
torch.set_num_threads(1)
cohort, loaded = planted(120).read(), uf.load(sys.argv[2])
again = quick(window=24, step=6, max_epochs=8).fit(cohort, "sick")
print(json.dumps([x.tolist() for x in (loaded.predict_proba(cohort), again.predict_proba(cohort), loaded.classes_)]))
"""


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)


def test_a_new_process_loads_it_and_the_same_seed_fits_it_again(request, saved, fitted, cohort):
    expected = fitted.predict_proba(cohort).tolist()
    assert json.loads(python("-c", REFIT, request.path.parents[1], saved)) == [expected, expected, [0, 1]]


def test_settings_of_any_usual_type_survive(tables, tmp_path):
    events = tables.events.with_columns(
        hour=pl.datetime(2024, 1, 1) + pl.duration(seconds=pl.col("hour") * 3600)
    )
    cohort = tables.read(events, start=dt.date(2024, 1, 1))
    settings = uf.models.Summit(d_model=np.int64(8), n_layers=2, bias=True)
    model = quick(
        settings, window=dt.timedelta(days=1), step=np.timedelta64(6, "h"), categorical=np.array(["age"])
    )
    expected = model.fit(cohort, "sick").predict_proba(cohort)
    model.save(tmp_path / "m")
    loaded = uf.load(tmp_path / "m")
    again = uf.read_events(events, static=tables.static, labels=tables.labels, like=loaded)
    assert (loaded.model.n_layers, loaded.n_epochs_, loaded.variables_) == (2, 3, model.variables_)
    np.testing.assert_array_equal(loaded.fit(again, "sick").predict_proba(again), expected)


def test_it_holds_json_and_safetensors_and_no_ids(tables, tmp_path):
    named = [
        t.with_columns(id=pl.format("secret-{}", "id")) for t in (tables.events, tables.static, tables.labels)
    ]
    quick(window=24).fit(tables.read(named[0], static=named[1], labels=named[2]), "sick").save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert archive.namelist() == ["manifest.json", "arrays.safetensors"]
        assert not any(b"secret" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format_version=99), "format 99.*Upgrade unfilled"),
        (lambda m: m.update(arrays_sha256="0"), "damaged.*checksum"),
        (lambda m: m.update(estimator="os.system"), "damaged"),
        (lambda m: m["model"]["settings"].update(d_model=10**6), "damaged"),
        (lambda m: m["model"]["settings"].update(n_layers=10**9), "damaged"),
        (lambda m: m["vocabulary"].pop(), "damaged"),
        (lambda m: m["classes"]["labels"].append(2), "damaged"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused_by_name(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(uf.InputError, match=f"model.unfilled.*{message}"):
        uf.load(saved)


@pytest.mark.parametrize("seed", range(12))
def test_a_cut_or_flipped_file_is_refused_by_name(saved, seed):
    data = bytearray(saved.read_bytes())
    at = np.random.default_rng(seed).integers(100, len(data) - 200)
    data[at] ^= 1
    saved.write_bytes(data[:at] if seed % 2 else data)
    with pytest.raises(uf.InputError, match=r"model\.unfilled is a damaged model file"):
        uf.load(saved)


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "labs.csv").write_text("a,b\n")
    with pytest.raises(uf.InputError, match="not an unfilled model file"):
        uf.load(tmp_path / "labs.csv")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_write_leaves_the_earlier_file_whole(saved, fitted, monkeypatch, failure):
    saved.write_bytes(b"earlier")

    def fail(descriptor):
        assert saved.read_bytes() == b"earlier"  # So a kill at this moment would lose nothing either.
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        fitted.save(saved)
    assert [(path.name, path.read_bytes()) for path in saved.parent.iterdir()] == [(saved.name, b"earlier")]
