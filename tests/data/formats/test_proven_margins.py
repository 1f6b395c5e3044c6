"""A row is set aside only if its cells prove that it is no record."""

import statistics

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unfilled as uf

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")

AGES = [50, 61, 47, 70, 33, 58, 81, 44]
COSTS = [1310.25, None, 1250.5, 925.75, 2210.0, None, 1480.25, 733.5]
STATISTICS = {
    "Max": max,
    "min": min,
    "ALL": sum,
    "N": len,
    "SD": statistics.stdev,
    "StDevP": statistics.pstdev,
    "Var": statistics.variance,
    "Median": statistics.median,
    "Mean:": statistics.mean,
    "Total": sum,
}


def german(number, decimals=2):
    return "" if number is None else f"{number:,.{decimals}f}".translate(str.maketrans(",.", ".,"))


def patients(*last):
    rows = [
        f"K{letter};{age};{german(cost)}" for letter, age, cost in zip("ABCDEFGH", AGES, COSTS, strict=True)
    ]
    return "\n".join(["code;age;cost", *rows, *last]) + "\n"


@pytest.mark.parametrize("decimals", [0, 1])
@pytest.mark.parametrize("label", STATISTICS)
def test_a_statistic_is_proved_despite_rounding_gaps_and_decimal_commas(read, label, decimals):
    cells = (STATISTICS[label]([each for each in column if each]) for column in (AGES, COSTS))
    content = patients(";".join([label, *(german(cell, decimals) for cell in cells)]))
    with pytest.warns(uf.DataWarning, match="line 10: a row of totals"):
        assert read(content)["age"].to_list() == AGES


@pytest.mark.parametrize("label", ["Max", "min", "ALL", "N", "SD", "Var"])
def test_a_patient_of_that_name_stays_and_counts_in_the_totals(read, label):
    patient = f"{label};52;1.000,00"
    for last in ([patient], [patient, f"Count;{len(AGES) + 1};7", f"Total;{sum(AGES) + 52};"]):
        assert read(patients(*last))["age"].to_list() == [*AGES, 52]


@pytest.mark.parametrize(
    "content",
    [
        patients("Total;400;9.999,00"),
        patients("Mean;60;1.200,00"),
        patients(";56;1.318,38"),
        "name,died\nAnn,1\nBo,0\nCy,1\nMax,1\n",
        "name,age,smoker,died\nAnn,50,0,0\nBo,60,1,0\nCy,40,0,1\nDi,44,1,1\nMax,,1,1\n",
        "state,age,died\nNY,50,0\nCA,60,0\nNY,40,1\nTX,44,0\nSD,,0\n",
        "diagnosis,wbc,died\nAML,50,0\nCML,60,0\nCLL,40,1\nALL,,0\n",
        "name,a,b\nAnn,1,1\nBo,1,1\nCy,1,1\nDi,3,3\n",
    ],
)
def test_a_total_without_proof_is_refused_and_a_frame_keeps_it(read, content):
    with pytest.raises(uf.InputError, match=r"Remove it if it is no data.*into a frame"):
        read(content)
    frame = pl.read_csv(content.encode(), separator=";" if ";" in content else ",", infer_schema=False)
    assert len(uf.read_table(frame)) == content.count("\n") - 1


@pytest.mark.parametrize("labels", [("Subtotal", "Subtotal"), ("A Total", "B Total"), ("Total", "Total")])
@pytest.mark.parametrize("end", ["", "Grand Total,,25\n"])
def test_subtotals_go_with_or_without_a_grand_total(read, labels, end):
    content = "ward,bed,n\nA,x,3\nA,y,4\n{},,7\nB,x,8\nB,y,10\n{},,18\n".format(*labels)
    assert read(content + end)["n"].to_list() == [3, 4, 8, 10]


@pytest.mark.parametrize(
    "content",
    [
        "surgery,age\nTotal,50\nSubtotal,61\nPartial,44\nPartial,47\nSubtotal,70\nTotal,52\n",
        "test,value\nBilirubin,0.3\nBilirubin total,1.2\nUrea,5\nUrea,6\nTotal,5.8\n",
        "protein,blood,ketones\n+,-,+\n-,++,-\n+++,++,-\n",
        "protein,blood\n-,-\n+,-\n-,++\n",
        "id,age,hb\n#AB10,50,13\n#AB11,61,12\n#AB12,,\n",
        "id,age,hb\n1,50,13\n2,61,12\n*3,47,\n",
        "ward,age,hb\nICU: east,50,13\nDay unit,61,12\nICU: west,,\n",
        "size,age,hb\n2 rows,50,13\n1 row,61,12\n3 rows,47,9\n",
        "name,k,na\nAnn,H,L\nBo,4,140\nCy,5,138\nDi,4,139\n",
        "name,seen,k\nAnn,2024-01-01,4\nBo,2024-01-09,5\nCy,2024-01-02,3\nDi,2024-01-03,2\nMax,2024-01-04,5\n",
        "name,a,b,c\nAnn,1,10,5\nBo,2,20,6\nCy,6,60,7\nALL,3,30,9\n",
        "id,k,na\nP1,H,L\nP2,4,140\nP3,5,138\nP4,4,139\n",
    ],
)
def test_records_that_resemble_margins_stay(read, content):
    assert len(read(content)) == content.count("\n") - 1


def test_a_lone_text_in_doubt_is_refused_and_na_keeps_it(read):
    content = "name,age,hb\nAnn Lee,50,13\nBo Li,61,12\n\nCy van Dam,,\n"
    with pytest.raises(uf.InputError, match=r"line 5.*a remark or a row of data.*write NA"):
        read(content)
    assert len(read(content.replace(",,", ",NA,NA"))) == 3


RESULTS = [
    "3.1 mg/dL",
    "5.2 H",
    "<10 IU/mL",
    "120/80",
    "NEG",
    "Not detected",
    "67 years",
    "45%",
    "2+",
    "90 mg/dL",
]


@pytest.mark.parametrize("cell", RESULTS)
def test_a_first_row_of_results_is_neither_units_nor_a_header(read, cell):
    body = f"Ann,{cell},{cell}\nBo,4,140\nCy,5,138\nDi,6,139\n"
    assert read("name,a,b\n" + body)["name"].to_list() == ["Ann", "Bo", "Cy", "Di"]
    assert len(read(body, columns=["name", "a", "b"])) == 4
    assert n_rows_or_refusal(read, body) in (4, None)


@pytest.mark.parametrize("header", ["id,24h,48h", "id,pos,neg", "id,low,high"])
def test_names_that_resemble_results_are_names(read, header):
    assert read(header + "\nP1,4,5\nP2,6,7\n").columns == header.split(",")


def n_rows_or_refusal(read, content):
    try:
        return len(read(content))
    except uf.InputError:
        return None


NAMES = ["Max", "ALL", "N", "SD", "Min", "Total", "Mean", "Cy van Dam", "#AB12", "*7", "Ann", "P7", "12", ""]
CELLS = st.sampled_from([*RESULTS, "", "NA", "H", "L", "+++", "-", "n/d", "(clotted)"])


@settings(max_examples=150)
@given(st.data(), st.integers(0, 999), st.sampled_from(["P{}", "{}", "Name{} Lee"]), st.booleans())
def test_no_record_is_ever_set_aside(tmp_path_factory, data, seed, id_form, has_header):
    """The first and last records have odd names and cells, but each has a number that is no statistic."""
    rng = np.random.default_rng(seed)
    rows = [[id_form.format(n), *map(str, rng.integers(20, 90, 3))] for n in range(rng.integers(4, 12))]
    for at in (0, -2, -1):
        if data.draw(st.booleans()):
            rows[at][0] = data.draw(st.sampled_from(NAMES))
        rows[at][1:3] = (data.draw(CELLS | st.just(cell)) for cell in rows[at][1:3])
    rows[0][3] = data.draw(st.sampled_from([*RESULTS, "55.5"]))
    rows[-2][3] = "23.137"
    rows[-1][3] = "24.219"
    path = tmp_path_factory.getbasetemp() / "records.csv"
    path.write_text("id,a,b,c\n" * has_header + "".join(",".join(row) + "\n" for row in rows))
    assert n_rows_or_refusal(uf.read_table, path) in (len(rows), None)


@pytest.mark.parametrize("name", ["index", "Obs", "#", ""])
@pytest.mark.parametrize("values", [[0, 1, 0, 0, 1, 0], [1, 2, 1, 2, 1, 1]])
def test_a_variable_is_not_taken_for_the_numbers_of_the_rows(read, name, values):
    frame = read(f"{name},age\n" + "".join(f"{value},{50 + at}\n" for at, value in enumerate(values)))
    assert frame[name or "column_1"].to_list() == values


def test_the_index_of_each_small_file_is_set_aside(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.csv").write_text(f"index,who,x\n0,{name},5\n1,{name},6\n")
    assert uf.read_table(tmp_path).columns == ["who", "x"]


COMMENTS = "#Patient\tKind\n#Identifier\tWhat it is\n#STRING\tSTRING\n#1\t1\n"


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (COMMENTS + "ID\tKIND\nP-1\t5\nP-2\t7\n", ["ID", "KIND"]),
        (COMMENTS + "ID\tKIND\nab\tred\ncd\tblue\n", ["ID", "KIND"]),
        ("# ward 3, by Ann\nid,age\n1,50\n2,61\n", ["id", "age"]),
        ("#id,age\nP1,50\nP2,61\n", ["#id", "age"]),
        ("#name,colour\nAnn,red\nBo,blue\n", ["#name", "colour"]),
        ("#id,age\n#1,50\n2,61\n", ["#id", "age"]),
        ("#id,hb\n,g/dL\n1,13\n2,12\n", ["#id", "hb"]),
        pytest.param("# a long preamble\n" * 100 + "id;age\n1;50\n2;61\n", ["id", "age"], id="preamble"),
        ("#id\n1\n2\n", ["#id"]),
        ("##format=4\n##by Ann\n#CHROM\tPOS\n1\t50\n2\t61\n", ["#CHROM", "POS"]),
        ("# ward 3, by Ann\n#id,age\n1,50\n2,61\n", ["#id", "age"]),
    ],
)
def test_comments_are_told_from_a_header_that_begins_like_one(read, content, columns, header):
    frame = read(content, header=header)
    assert (frame.columns, len(frame)) == (columns, 2)
