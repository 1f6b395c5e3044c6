"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
from collections import Counter, defaultdict
from pathlib import Path

import unfilled as uf
from helpers import clinic, python

ROOT = Path(uf.__file__).parent
TREES = {path: ast.parse(path.read_text("utf-8")) for path in ROOT.rglob("*.py")}
WITHOUT_TORCH = """
import contextlib, os, sys
from unfilled.cli import main
os.chdir(sys.argv[1])
def run(command):
    with contextlib.suppress(SystemExit):
        main(command.split())
run("fit --help")
print("loaded:", sorted({"torch", "sklearn", "polars"} & set(sys.modules)))
for model in ("linear", "boosting"):
    run(f"fit t.csv --target died --model {model} --out {model}")
    run(f"predict {model} t.csv --out {model}.csv")
run("explain boosting t.csv --subject 3 --out why.csv")
run("evaluate boosting t.csv")
print("loaded:", sorted({"torch", "lightgbm"} & set(sys.modules)))
"""


def test_models_without_a_network_never_import_torch(tmp_path):
    clinic(100).write_csv(tmp_path / "t.csv")
    out = python("-c", WITHOUT_TORCH, tmp_path)
    assert {"linear.csv", "boosting.csv", "why.csv"} <= {path.name for path in tmp_path.iterdir()}
    assert "AUROC" in out
    assert re.findall("loaded: (.*)", out) in (
        ["[]", "['lightgbm']"],
        ["[]", "[]"],
    )  # macOS grows trees apart.


def test_no_folder_is_crowded():
    assert max(Counter(path.parent for path in TREES if path.name != "__init__.py").values()) <= 20


def test_no_package_uses_the_private_members_of_another():
    defined, used = defaultdict(set), []
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                defined[node.name].add(path.parent)
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                defined[getattr(node, "id", None) or node.attr].add(path.parent)
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in (
                "self",
                "cls",
                "super()",
            ):
                used.append((path, node.attr))
            elif isinstance(node, ast.ImportFrom):
                used += [(ROOT.parent, each.name) for each in node.names]
    foreign = [
        f"{path}: {name}"
        for path, name in used
        if re.match("_(?!_|replace$)", name) and name in defined and defined[name].isdisjoint(path.parents)
    ]
    assert not foreign


def test_messages_spell_keywords_through_kw():
    """One that is written out would not become a flag on the command line."""
    flags = re.findall(
        r"^unfilled \w+ --([\w-]+)$", (Path(__file__).parents[1] / "surface.txt").read_text(), re.M
    )
    keyword = re.compile(
        rf"(?<![\w-])(?:{'|'.join({flag.replace('-', '_') for flag in flags})})=(?!model|uf\.)"
    )
    found = []
    for path, tree in TREES.items():
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
        found += [f"{path}:{node.lineno}" for node in texts if keyword.search(str(node.value))]
    assert "window" in flags
    assert not found
