"""PhysioNet 2012: the real files where they are at hand, and the download against a server on loopback."""

import functools
import hashlib
import http.server
import io
import tarfile
import threading

import numpy as np
import pytest

import unfilled as uf
from helpers import contents
from unfilled.datasets import physionet_2012
from unfilled.datasets.files import Remote

RECORD = (
    "Time,Parameter,Value\n00:00,RecordID,{0}\n00:00,HR,80\n00:00,Age,54\n00:00,Gender,1\n00:00,Height,-1\n"
    "00:00,ICUType,3\n00:00,Weight,70\n01:30,,5\n02:00,HR,-1\n48:00,HR,9{0}\n"
)


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A server with one made-up stay in each set. Gives its folder and the requests that it got."""
    site, requests = tmp_path / "site", []
    site.mkdir()
    for number, (part, split) in enumerate(zip("abc", ("train", "val", "test"), strict=True), start=1):
        with tarfile.open(site / f"set-{part}.tar.gz", "w:gz") as archive:
            member, data = tarfile.TarInfo(f"set-{part}/{number}.txt"), RECORD.format(number).encode()
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        header = "RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death"
        (site / f"{split}_listfile.csv").write_text(f"{header}\n{number},6,1,5,-1,{number % 2}\n")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            requests.append(self.path)

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    files = {
        path.name: Remote(url + path.name, path.stat().st_size, hashlib.sha256(path.read_bytes()).hexdigest())
        for path in site.iterdir()
    }
    assert files.keys() == physionet_2012.FILES.keys()
    monkeypatch.setattr(physionet_2012, "FILES", files)
    monkeypatch.setenv("UNFILLED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("UNFILLED_DATA", raising=False)
    yield site, requests
    server.shutdown()
    server.server_close()


def test_it_downloads_once_and_mends_a_damaged_cache(publisher, tmp_path):
    _, requests = publisher
    cohort = uf.datasets.physionet2012()
    assert cohort.labels("split").tolist() == ["train", "val", "test"]
    assert [row[1:] for row in contents(cohort[1])] == [
        (None, "Age", 54),
        (None, "Gender", "male"),
        (None, "ICUType", "medical"),
        (0, "HR", 80),
        (0, "Weight", 70),
        (48, "HR", 92),
    ]
    (tmp_path / "cache" / "physionet2012" / "set-b.tar.gz").write_bytes(b"cut")
    assert contents(uf.datasets.physionet2012()) == contents(cohort)
    assert requests[6:] == ["/set-b.tar.gz"]


@pytest.mark.parametrize(
    ("spoil", "message"), [(lambda p: p.write_bytes(b"other"), "checksum"), (lambda p: p.unlink(), "404")]
)
def test_a_bad_download_is_refused_and_not_kept(publisher, tmp_path, spoil, message):
    spoil(publisher[0] / "set-c.tar.gz")
    with pytest.raises(uf.InputError, match=f"set-c.tar.gz.*{message}.*UNFILLED_DATA"):
        uf.datasets.physionet2012()
    assert not list((tmp_path / "cache").rglob("*set-c*"))


def test_a_local_folder_needs_no_download(publisher, tmp_path, monkeypatch):
    site, requests = publisher
    assert len(uf.datasets.physionet2012(site)) == 3
    site.rename(tmp_path / "physionet2012")
    monkeypatch.setenv("UNFILLED_DATA", str(tmp_path))
    assert (len(uf.datasets.physionet2012()), requests) == (3, [])
    with pytest.raises(uf.InputError, match=r"has no set-a\.tar\.gz"):
        uf.datasets.physionet2012(tmp_path / "elsewhere")


def test_the_real_files_have_the_published_counts(real_data):
    cohort = uf.datasets.physionet2012(real_data)
    split, died = cohort.labels("split"), cohort.labels("In-hospital_death")
    counts = [((split == part).sum(), died[split == part].sum()) for part in ("train", "val", "test")]
    assert counts == [(7671, 1093), (1917, 273), (2400, 341)]
    assert len(cohort._data.store.variables) == 41
    assert np.unique(cohort.labels("raindrop5")).tolist() == ["test", "train", "val"]


def test_sepsis_records_make_a_landmark_cohort(tmp_path):
    header = "HR|Age|Gender|Unit1|Unit2|HospAdmTime|ICULOS|SepsisLabel"
    for number, (first, labels) in enumerate([(1, "0000"), (3, "0011"), (1, "0111"), (1, "00")], start=1):
        rows = [
            f"{'NaN' if i == 1 else 80 + i}|60|1|NaN|NaN|-2|{first + i}|{y}" for i, y in enumerate(labels)
        ]
        (tmp_path / f"p{number:06}.psv").write_text("\n".join([header, *rows]))
    assert uf.datasets.physionet2019(tmp_path).labels("SepsisLabel").tolist() == [0, 1, 1, 0]
    cohort = uf.datasets.physionet2019(tmp_path, hours=2)
    assert (cohort.ids.tolist(), cohort.prediction_times.tolist()) == ([1, 2], [2, 4])
    assert [row for row in contents(cohort) if row[2] == "HR"] == [(0, -1, "HR", 80), (1, -1, "HR", 80)]
    (tmp_path / "p000009.psv").write_text("HR|ICULOS\n1|1")
    with pytest.raises(uf.InputError, match="does not hold the challenge's records"):
        uf.datasets.physionet2019(tmp_path)


def test_the_real_sepsis_cohort_has_the_known_counts(real_data):
    cohort = uf.datasets.physionet2019(real_data, hours=12)
    assert (len(cohort), cohort.labels("SepsisLabel").sum()) == (19_476, 1_196)
