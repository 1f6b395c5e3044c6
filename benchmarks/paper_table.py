"""The SUMMIT paper's table, with one seed and short schedules. It resumes, and writes a page into `results/`.

paper_table.py                    PhysioNet 2012
paper_table.py mimic3 [FOLDER]    MIMIC-III; without a folder, its demo
"""

import sys

import paper

from common import RESULTS, print_table
from unfilled.analysis.evaluation.result import brief

# AUPRC, AUROC and accuracy, from Table 1 of Huang et al. (2024).
PUBLISHED = {
    "physionet": {
        "forest": (0.4805, 0.8270, 0.8663),
        "xgboost": (0.4980, 0.8453, 0.8708),
        "transformer": (0.5435, 0.8572, 0.8767),
        "tcn": (0.4725, 0.8272, 0.8581),
        "sand": (0.4615, 0.8227, 0.8674),
        "mtan": (0.4991, 0.8444, 0.8863),
        "strats": (0.5206, 0.8596, 0.8253),
        "summit": (0.5504, 0.8602, 0.8783),
    },
    "mimic3": {
        "forest": (0.4367, 0.8319, 0.8965),
        "xgboost": (0.4553, 0.8247, 0.8968),
        "transformer": (0.5074, 0.8606, 0.8953),
        "tcn": (0.5128, 0.8734, 0.8999),
        "sand": (0.5463, 0.8774, 0.9023),
        "mtan": (0.5536, 0.8826, 0.9037),
        "strats": (0.5886, 0.8936, 0.9044),
        "summit": (0.6328, 0.9035, 0.9111),
    },
}

name, *folder = sys.argv[1:] or ["physionet"]
benchmark, published = {"physionet": paper.physionet, "mimic3": paper.mimic3}[name](*folder), PUBLISHED[name]
models = {
    each: benchmark.models.get(each, each) for each in (*published, "grud", "boosting", "setgru", "auto")
}
result = benchmark.compare(models)
result.to_html(RESULTS / f"paper-{name}.html")
print(result, end="\n\n")

rows = []
for label, scores in result.evaluations.items():
    theirs = published.get(label, [""] * 3)
    is_paired = label != "summit" and "summit" in result.models
    gain = paper.difference(result.models[label], result.models["summit"], benchmark) if is_paired else ""
    cells = [
        brief(scores.metrics["auprc"]),
        theirs[0],
        gain,
        scores["auroc"],
        theirs[1],
        scores["accuracy"],
        theirs[2],
    ]
    rows.append([label, *cells, f"{result.seconds[label].fit:.0f}"])
heading = [
    "Model",
    "AUPRC",
    "Published",
    "Less SUMMIT's",
    "AUROC",
    "Published",
    "Accuracy",
    "Published",
    "Fit (s)",
]
print_table(heading, rows)
