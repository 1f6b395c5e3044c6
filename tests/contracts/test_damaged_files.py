"""Stored model files, damaged in seeded ways. Each is refused by name, or gives what it should."""

import hashlib
import io
import json
import re
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from test_old_files import STORED, check_outputs

import unfilled as uf

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
N_EACH = 10


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def with_arrays(data, packed):
    """With the checksums put right, as by a faulty program."""
    manifest = json.loads(members_of(data)["manifest.json"]) | {
        "arrays_sha256": hashlib.sha256(packed).hexdigest()
    }
    return zipped({"manifest.json": json.dumps(manifest), "arrays.safetensors": packed})


def cut_short(data, rng):
    return data[: rng.integers(len(data))]


def flipped(data, rng):
    """Half of them in the zip's directory, which no checksum covers."""
    changed = bytearray(data)
    changed[-rng.integers(1, rng.choice([150, len(data)]))] ^= 1 << rng.integers(8)
    return bytes(changed)


def wrong_shape(data, rng):
    arrays = safetensors.numpy.load(members_of(data)["arrays.safetensors"])
    x = np.atleast_1d(arrays[name := rng.choice(sorted(arrays))])
    ways = [x[:-1], x[..., :1], x[:0], x[None], x[..., None], np.concatenate([x, x])]
    return with_arrays(data, safetensors.numpy.save(arrays | {name: ways[rng.integers(len(ways))].copy()}))


def huge_size(data, rng):
    members, way = members_of(data), rng.integers(6)
    if way == 0:  # Of a member, in the zip's directory.
        at = data.rindex(b"PK\x01\x02") + 24
        return data[:at] + struct.pack("<I", 2**32 - 2) + data[at + 4 :]
    if way == 1:
        return zipped(members | {"manifest.json": b" " * 2**24}, zipfile.ZIP_DEFLATED)
    if way == 2:  # Of the arrays' header.
        return with_arrays(data, struct.pack("<Q", 2**60) + members["arrays.safetensors"][8:])
    text = members["manifest.json"].decode()
    sizes = list(re.finditer(r'"(?:[nd]_(?!steps)\w+|kernel_size)": (\d+)', text))
    size = sizes[rng.integers(len(sizes))]
    return zipped(members | {"manifest.json": f"{text[: size.start(1)]}{10**10}{text[size.end(1) :]}"})


def path_as_name(data, rng):
    members, prefix = members_of(data), rng.choice(["../", "/", "..\\", "a/../../"])
    if rng.random() < 0.5:
        return zipped(members | {f"{prefix}escaped": b"x"})
    return zipped({prefix + name: content for name, content in members.items()})


@pytest.mark.parametrize("damage", [cut_short, flipped, wrong_shape, huge_size, path_as_name])
@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_damaged_file_is_refused_by_name_or_loads_rightly(stored, damage, tmp_path, monkeypatch):
    (folder := tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(folder)
    path, refusals = folder / "damaged.unfilled", []
    for seed in range(N_EACH if damage is not path_as_name else 4):
        path.write_bytes(damage(stored.read_bytes(), np.random.default_rng([seed, STORED.index(stored)])))
        try:
            model = uf.load(path)
        except uf.InputError as error:
            refusals.append(str(error))
        else:
            check_outputs(model, stored)
    assert all(message.startswith(str(path)) for message in refusals)
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [path]
