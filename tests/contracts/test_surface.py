"""The public surface is kept for good. `surface.txt` lists it: lines may be added, and none may change or go.

After adding to the surface, run this file as a script to list it again.
"""

import dataclasses
import inspect
import re
import warnings
from pathlib import Path

import numpy as np
import typer

import unfilled as uf
from helpers import followed, gappy_table, quick, rounds, ward
from unfilled.analysis.monitoring.result import Alarm
from unfilled.cli import app
from unfilled.estimators.kinds import by_task_word
from unfilled.metrics.pooling import Pooled

LISTED = Path(__file__).parents[1] / "surface.txt"


def parameters(name, function):
    """One line for each, with its position unless it is keyword-only. Defaults may improve, so they are left out."""
    yield f"{name}()"
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for at, each in enumerate(given):
        place = at if each.kind is each.POSITIONAL_OR_KEYWORD else each.kind.description
        yield f"{name}({each.name}): {place}, {'required' if each.default is each.empty else 'optional'}"


def members(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("unfilled")]
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for name in {name for base in own for name in vars(base)} | {field.name for field in fields}:
        if not name.startswith("_") and not name.endswith("_request"):
            member, full = inspect.getattr_static(kind, name, None), f"{kind.__name__}.{name}"
            is_method = inspect.isfunction(member) or isinstance(member, classmethod)
            yield from parameters(full, getattr(kind, name)) if is_method else [full]


def names():
    for module in (uf, uf.models, uf.datasets):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            is_made = callable(value) and name not in ("Cohort", "InputError", "DataWarning")
            yield from parameters(full, value) if is_made else [full]
            yield from members(value) if inspect.isclass(value) else ()
    yield from (f"model={name}" for name in uf.models.registry.MODELS)
    yield from (f"task={name}" for name in by_task_word())


def flags():
    yield from (f"unfilled {flag}" for each in typer.main.get_command(app).params for flag in each.opts)
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each.name for each in command.params if each.param_type_name == "argument"]
        yield f"unfilled {name} {' '.join(arguments)}".strip()
        options = (each for each in command.params if each.param_type_name == "option")
        yield from (
            f"unfilled {name} {flag}" for each in options for flag in (*each.opts, *each.secondary_opts)
        )


def keys(value, above=""):
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield f"{above}{key}"
        yield from () if key in ("class_counts", "centres") else keys(inner, f"{above}{key}.")


def outputs():
    (frame, y), series, once = (
        gappy_table(60),
        rounds(ward(20), every=6),
        {"max_epochs": 1, "random_state": 0},
    )
    linear, times = uf.Classifier(uf.models.Linear(n_folds=2)), followed(1.0 * y)
    models = {
        "classifier": (quick(uf.models.Ensemble(members=[linear.model])).fit(frame, y), frame, y, {}),
        "regressor": (uf.Regressor(linear.model).fit(frame, y), frame, y, {}),
        "survival": (uf.Survival(linear.model).fit(frame, times), frame, times, {"horizon": 1}),
        "over time": (quick(window=6, **once).fit(series, "soon"), series, "soon", {"threshold": 0.5}),
    }
    clusterer, over_time = uf.Clusterer("auto", n_init=1, **once).fit(frame), models["over time"][0]
    results = {
        **{f"evaluate, {name}": uf.evaluate(*given, **more) for name, (*given, more) in models.items()},
        "cross_validate": uf.cross_validate(linear, frame, y, cv=2),
        "evaluate, without day": uf.evaluate(over_time, rounds(ward(20), every=6, day=None), threshold=0.5),
        "evaluate, against": uf.evaluate(models["regressor"][0], frame, y, against=y, by=y),
        "cross_validate, survival": uf.cross_validate(uf.Survival(linear.model), frame, times, cv=2),
        "cross_validate, centres": uf.cross_validate(linear, frame, y, leave_out=np.arange(len(y)) < 30),
        "robustness": uf.robustness(*models["classifier"][:3]),
        "compare": uf.compare({"MODEL": linear}, frame, y, cv=2),
        "tune": uf.tune(linear, frame, y, n_trials=1, space={"bend": [1]}),
        "inspect": uf.inspect(frame),
        "inspect, by and like": uf.inspect(frame, by=y, like=clusterer),
        "explain": uf.explain(over_time, series[3], n_permutations=2),
        **{
            f"explain, {way}": uf.explain(over_time, series[3], method=way)
            for way in ("rollout", "embeddings")
        },
        "explain, influence": uf.explain(
            quick("anynet", **once).fit(frame, y), frame[:2], method="influence"
        ),
        "explain, clusters": uf.explain(clusterer, frame),
        "equation": uf.Classifier(uf.models.Additive(n_folds=2)).fit(frame, y).equation(),
        "effect": uf.effect(linear.fit(frame, y), frame, frame.columns[0]),
        "stability": uf.stability(linear, frame, y, n_bootstrap=2, threshold=0.5),
        "sample_size": uf.sample_size(n_parameters=5, prevalence=0.2),
        "monitor": uf.monitor(Path(__file__).parents[1] / "logs" / "format1", as_of="2024-03-01"),
        "risk_curve": uf.risk_curve(over_time, series, subject=series.ids[0]),
    }
    tables = {
        "members_": models["classifier"][0].members_,
        "stability_": clusterer.stability_,
        "predict, clusters": uf.predict(clusterer, frame)[:, :4],
    }
    for model in (clusterer, *(each[0] for each in models.values())):
        yield from (
            f"{type(model).__name__}.{name}" for name in vars(model) if re.fullmatch(r"[^_].*_", name)
        )
    evaluation, seconds = results["cross_validate"], results["compare"].seconds["MODEL"]
    for record in (evaluation.metrics["auroc"], seconds, uf.datasets.simulate(10), Alarm, Pooled):
        kind = record if inspect.isclass(record) else type(record)
        yield f"{kind.__name__}({', '.join(record._fields)})"
    for name, (model, X, _, more) in models.items():
        rows = uf.predict(model, X, more.get("horizon"))
        tables[f"predict, {name}"], tables["predict, last"] = rows[:, :-2], rows[:, -2:]
    for name, result in results.items():
        yield from members(type(result))
        yield from (f"{name}: key {key}" for key in keys(getattr(result, "to_dict", dict)()))
        for part in ("to_frame", "by_variable", "samples", "predictions", "trials", "drift"):
            table = getattr(result, part, None)
            tables[f"{name}, {part}"] = table() if callable(table) else table
    for name, table in tables.items():
        columns = getattr(table, "columns", ())
        yield from (
            f"{name}: column {each}" for each in ([",".join(columns)] if "predict," in name else columns)
        )


def surface():
    with warnings.catch_warnings(action="ignore", category=uf.DataWarning):
        return {*names(), *flags(), *outputs()}


def test_the_surface_is_the_listed_one():
    now, listed = surface(), set(LISTED.read_text().splitlines())
    assert not listed - now, "Programs may rely on these."
    assert not now - listed, "These would be kept for good. If that is meant, list them."


if __name__ == "__main__":
    LISTED.write_text("".join(f"{line}\n" for line in sorted(surface())))
