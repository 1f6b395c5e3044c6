"""Whether the observations that an explanation ranks first are those that a model relies on, on PhysioNet 2012.

For each of some test stays, a tenth of its observations is removed, and the change in the log odds is measured.
"""

import numpy as np
import polars as pl
from scipy.special import logit

import unfilled as uf
from benchmarks.data import DEATH, horn_split, icu, icu_tables
from benchmarks.harness import Table, timed

ROLLOUTS = {"auto": {}, "summit": {"Rollout": "rollout", "Plain rollout": "plain-rollout"}}
BY_SIZE = "Attribution, by size"
AT_RANDOM = "At random"


def measure(run):
    rows = []
    for name in ROLLOUTS:
        moved, times = run.keep(faithfulness, name)
        chance = moved.pop(AT_RANDOM)
        run.notes.append(f"A random tenth moves the log odds of {name} by {chance:.2f}.")
        for ranking, distance in moved.items():
            rows.append([f'`"{name}"`', ranking, f"{distance:.2f}", f"{distance / chance:.1f}"])
            if ranking in times:
                rows[-1].append(f"{times[ranking]:.{1 if times[ranking] >= 1 else 2}f}")
    columns = ["Model", "Ranked by", "Log odds moved", "Times as far as at random", "Seconds for a stay"]
    return {"removal": Table(columns, rows)}


def faithfulness(run, name):
    """For each ranking, the mean distance that the log odds move, and the median seconds to explain a stay."""
    train, validation, test = horn_split(icu(run))
    if name == "auto":
        model = run.estimator(uf.Classifier, window=48).fit(train, DEATH)
    else:
        model = run.estimator(uf.Classifier, name, window=48, step=2).fit(train, DEATH, X_val=validation)
    stays = np.random.default_rng(0).permutation(len(test))[: run.size(30, 1)]
    rng = np.random.default_rng(0)
    moved, times = zip(*(of_stay(run, model, test[at], ROLLOUTS[name], rng) for at in stays), strict=True)
    return pl.DataFrame(moved).mean().row(0, named=True), pl.DataFrame(times).median().row(0, named=True)


def of_stay(run, model, stay, rollouts, rng):
    """For each ranking, how far the log odds move without its first tenth, and the seconds that it took."""
    why, elapsed = timed(uf.explain, model, stay, n_permutations=run.size(None, 1))
    observations = why.to_frame()
    attribution = observations["attribution"].to_numpy()
    scores = {BY_SIZE: np.abs(attribution), "Attribution, most positive": attribution}
    times = {BY_SIZE: elapsed}
    for ranking, method in rollouts.items():
        cells, times[ranking] = timed(uf.explain, model, stay, method=method)
        scores[ranking] = shares_of(observations, cells.to_frame())

    n_observed = len(observations)
    orders = [np.argsort(-each) for each in scores.values()]
    orders += [rng.permutation(n_observed) for _ in range(run.size(20, 2))]
    kept = [np.arange(n_observed), *(np.sort(order[max(n_observed // 10, 1) :]) for order in orders)]
    whole, *without = log_odds(run, model, [observations[rows] for rows in kept])
    assert np.isclose(whole, why.samples["output"].item(), atol=1e-3), "The stay was not rebuilt as it was."
    distances = np.abs(np.array(without) - whole)
    return dict(zip(scores, distances, strict=False)) | {AT_RANDOM: distances[len(scores) :].mean()}, times


def shares_of(observations, cells):
    """Each observation's share of attention, which is that of its cell. A cell's time is when its bin begins."""
    time = pl.col("time").fill_null(-1)
    cells = cells.unique(["variable", "time"], keep="first", maintain_order=True)
    cells = cells.select("variable", time, "attribution").sort("time")
    rows = observations.select("variable", time).with_row_index().sort("time")
    joined = rows.join_asof(cells, on="time", by="variable", check_sortedness=False)
    return joined.sort("index")["attribution"].to_numpy()


def log_odds(run, model, parts):
    """The model's log odds for each part of one stay's observations, which is read as a stay of its own."""
    _, static, _ = icu_tables(run)
    descriptors = static.filter(RecordID=parts[0]["RecordID"][0]).drop("RecordID")
    events = []
    fixed = []
    for number, part in enumerate(parts):
        id = pl.lit(number).alias("RecordID")
        events.append(part.drop_nulls("time").select(id, hour="time", Parameter="variable", Value="value"))
        fixed.append(descriptors.select(id, *set(descriptors.columns) & set(part["variable"])))
    cohort = uf.read_events(pl.concat(events), static=pl.concat(fixed, how="diagonal"), like=model)
    return logit(model.predict_proba(cohort)[:, 1])
