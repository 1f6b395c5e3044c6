"""Develop a printable model in one cohort, validate it in another, update it there, and write the reports.

python examples/external_validation.py                           # simulated cohorts
python examples/external_validation.py rotterdam.csv gbsg.csv    # breast cancer, from the R package survival

It also writes the cohorts as files, for external_validation.sh, which does the same from the command line.
"""

import sys

import numpy as np
import polars as pl

import unfilled as uf


def simulated(n, seed, hazard):
    rng = np.random.default_rng(seed)
    age, nodes, meno = rng.integers(30, 85, n), rng.poisson(2.5, n), rng.integers(2, size=n)
    event, lost = rng.exponential(1 / hazard / (1 + nodes) ** 0.8), rng.uniform(3, 12, n)
    years = np.minimum(event, lost).round(2) + 0.01
    return pl.DataFrame({"age": age, "meno": meno, "nodes": nodes, "years": years, "event": event < lost})


if sys.argv[1:]:
    # The two studies write tumour size, and recurrence or death, in their own ways.
    shared = ["age", "meno", "nodes", "pgr", "er", "hormon"]
    days = pl.when(recur=0, death=1).then("dtime").otherwise("rtime")
    development = uf.read_table(sys.argv[1]).select(
        *shared,
        "size",
        high_grade=pl.col("grade") == 3,
        years=days / 365.25,
        event=pl.max_horizontal("recur", "death"),
    )
    size = pl.col("size").cut([20, 50], labels=["<=20", "20-50", ">50"]).cast(str)
    external = uf.read_table(sys.argv[2]).select(
        *shared, size, high_grade=pl.col("grade") == 3, years=pl.col("rfstime") / 365.25, event="status"
    )
else:
    print("The data is simulated.")
    development, external = simulated(800, 0, hazard=0.04), simulated(400, 1, hazard=0.06)

shuffled = external.sample(fraction=1, shuffle=True, seed=0)
local, later = shuffled[::2], shuffled[1::2]
for name, cohort in {
    "development": development,
    "external": external,
    "local": local,
    "later": later,
}.items():
    cohort.write_csv(f"{name}.csv")

model = uf.Survival(uf.models.Additive(), horizon=5, random_state=0)
model.fit(development, {"time": "years", "event": "event"})
print(model.equation(), end="\n\n")

validation = uf.evaluate(model, external, threshold=0.23, by="meno")
print(validation, end="\n\n")
validation.to_html("validation.html")

# One half of the external cohort updates the model, and the other judges that beside the model as it was.
before = model.predict_risk(later)
updated = uf.evaluate(model.update(local), later, against=before)
print(updated)
updated.to_html("updated.html")
