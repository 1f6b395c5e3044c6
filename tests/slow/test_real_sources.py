"""Public data from the command line, with no wrangling. Its counts are those of independent SQL."""

import zipfile

import duckdb
import polars as pl
import pytest

import unfilled as uf


@pytest.fixture
def predicted(run, tmp_path):
    """Fits on some files, and gives the model, its summary, and its predictions for the same files."""

    def both(data, flags):
        model, out = tmp_path / "model.unfilled", tmp_path / "risks.csv"
        status, _, said = run("fit", *data, *flags.split(), "--model", "linear", "--out", model)
        assert status == 0, said
        status, _, said = run("predict", model, *data, "--out", out)
        assert status == 0, said
        return uf.load(model), pl.read_csv(out)

    return both


def test_readmission_in_mimic_iv(real_data, predicted):
    file = real_data / "mimic-iv-demo-events.parquet"
    expected = duckdb.sql(
        f"""with events as (select distinct subject_id, time, code from '{file}')
        select subject_id, exists (
            from events b where b.subject_id = a.subject_id and code like 'HOSPITAL_ADMISSION%'
            and b.time > a.time and b.time <= a.time + interval 30 day)
        from events a where code like 'HOSPITAL_DISCHARGE%' and code <> 'HOSPITAL_DISCHARGE//DIED'
        order by subject_id, time"""
    ).fetchall()
    model, rows = predicted(
        [file],
        "--id subject_id --time time --variable code --value value --include DIAGNOSIS*,HOSPITAL*,MEDS_BIRTH "
        "--start event:HOSPITAL_ADMISSION* --end event:HOSPITAL_DISCHARGE* --at-risk event:HOSPITAL_DISCHARGE//DIED "
        "--event event:HOSPITAL_ADMISSION* --within 30d --target back",
    )
    cohort = uf.read_events(file, like=model)
    assert list(zip(cohort.ids, cohort.labels("back"), strict=True)) == expected
    assert rows["subject_id"].to_list() == [id for id, _ in expected]


def test_death_in_mimic_iii_from_a_duckdb_file_with_named_variables(real_data, predicted, run, tmp_path):
    with duckdb.connect(file := tmp_path / "mimic.duckdb") as database:
        for name in ("LABEVENTS", "D_LABITEMS", "ICUSTAYS", "ADMISSIONS"):
            database.read_csv(str(real_data / f"mimic-iii-demo/{name}.csv.gz")).create(name)
        expected = database.sql(
            "select count(*), sum(hospital_expire_flag) from ICUSTAYS join ADMISSIONS using (hadm_id) "
            "where outtime > intime + interval 24 hour"
        ).fetchall()[0]
    data = [f"{file}#LABEVENTS", "--labels", f"{file}#ICUSTAYS", "--labels", f"{file}#ADMISSIONS"]
    model, rows = predicted(
        data,
        "--id subject_id --time charttime --variable itemid --value valuenum --start intime --end 24h "
        f"--at-risk outtime --names {file}#D_LABITEMS --target hospital_expire_flag",
    )
    cohort = uf.read_events(data[0], labels=data[2::2], like=model)
    assert (len(rows), cohort.labels("hospital_expire_flag").sum()) == expected
    assert "Potassium" in uf.inspect(cohort, like=model).to_frame()["variable"]


def test_an_emergency_within_a_year_of_each_visit_in_omop(real_data, predicted, tmp_path):
    with zipfile.ZipFile(file := real_data / "omop/Synthea27Nj_5.4.zip") as archive:
        archive.extractall(tmp_path)
    visits, periods, deaths = (
        next(tmp_path.rglob(f"{name}.csv")) for name in ("VISIT_OCCURRENCE", "OBSERVATION_PERIOD", "DEATH")
    )
    expected = duckdb.sql(
        f"""with visits as (
            select distinct person_id, visit_concept_id as kind, visit_start_date as day from '{visits}')
        select count(*), sum(y::int) from (
            select *, exists (from visits b where b.person_id = a.person_id and kind = 9203
                and b.day - a.day between 1 and 365 and b.day <= observation_period_end_date) as y
            from visits a join '{periods}' using (person_id) left join '{deaths}' using (person_id) where kind = 9202)
        where day < observation_period_end_date and day < coalesce(death_date, day + 1)
            and (y or day + 365 <= observation_period_end_date or death_date <= observation_period_end_date)"""
    ).fetchall()[0]
    model, rows = predicted(
        [file], "--end event:visit//9202 --window 365d --event event:visit//9203 --within 365d"
    )
    known = uf.read_omop(file, end=uf.Event("visit//9202")).with_outcome(
        "y", event=uf.Event("Emergency Room Visit"), within="365d"
    )
    assert (len(known), known.labels("y").sum()) == expected
    assert len(rows) >= len(known)
    assert "Body weight" in uf.inspect(known, like=model).to_frame()["variable"]


@pytest.mark.parametrize(
    ("name", "flags", "n_rows"),
    [
        ("whas500.sas7bdat", "--id ID --duration LENFOL --event FSTAT --exclude DSTAT,LOS", 500),
        ("adtte.xpt", "--duration AVAL --event CNSR --event-value 0 --include AGE,SEX,TRTA", 254),
        ("nhefs.dta", "--target death --exclude dadth,modth,yrdth,*82*", 1629),
        ("electric.sav", "--target VITAL10 --include AGE,*58", 240),
    ],
)
def test_statistical_files(name, flags, n_rows, real_data, predicted):
    _, rows = predicted([real_data / "statistical" / name], flags)
    assert len(rows) == n_rows
    if name == "adtte.xpt":  # The drug was a patch, and the events are of the skin.
        is_placebo = uf.read_table(real_data / "statistical" / name)["TRTA"] == "Placebo"
        assert rows.filter(is_placebo)["prediction"].max() < rows.filter(~is_placebo)["prediction"].median()
