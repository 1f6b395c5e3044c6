"""For a report: how the model was made, and which items of TRIPOD+AI (Collins et al., BMJ 2024) that covers."""

from typing import Any

from unfilled.analysis.evaluation.evidence import Evidence
from unfilled.analysis.evaluation.result import Evaluation
from unfilled.data.cells.roles import Roles
from unfilled.errors import counted, listed, quoted
from unfilled.models.registry import name_of
from unfilled.report.text import Grid
from unfilled.version import __version__

_OUTPUTS = {
    "Classifier": "A probability for each class",
    "Regressor": "The expected value",
    "Survival": "A hazard for each interval, and from it the risk by any time",
}
_FOR_THE_AUTHOR = {
    "1 to 4": "Title, abstract, background and objectives",
    "5, 6": "Sources and dates of the data; setting, eligibility and treatments",
    "7": "Preparation and checks of the data before it was read",
    "8, 9": "How the outcome and the predictors were chosen, defined and measured",
    "10": "Why the sample size is enough",
    "12a": "How the data was divided for development and evaluation",
    "12d, 23b": "Differences between sites or other clusters",
    "14": "Fairness, beyond any subgroups shown here",
    "16": "How the settings of development and evaluation differ",
    "17 to 19": "Ethics, funding, protocol, sharing, and the involvement of patients",
    "20a": "The flow of participants",
    "22": "Making the model available, such as by its saved file",
    "25 to 27": "Interpretation, limits, and use in care",
}


def outcome_name(target: Any) -> str:
    if target is None:
        return "the outcome"
    return quoted(target) if isinstance(target, str) else f"the time to {quoted(target['event'])}"


def how_made(evidence: Evidence) -> Grid:
    model: Any = evidence.fits[0][0]
    n_fits = len(evidence.fits)
    window, training = model._view.window, model._training
    rows = {
        "Estimator": f"{type(model).__name__}, with the model {quoted(name_of(model.model_))}",
        "Settings": _settings(model),
        "Model settings": "; ".join(_resolved(each, fitted) for each, fitted in _parts(model)),
        "Members": _members(model)
        + (" (in the first fold)" if n_fits > 1 and hasattr(model, "members_") else ""),
        "Evaluation": f"Out of fold, over {n_fits} fits of the whole procedure"
        if n_fits > 1
        else "On the data given" + ", which the model has partly seen (apparent)" * evidence.is_apparent,
        "Trained on": _training_data(training) + (", in the first fold" if n_fits > 1 else ""),
        "Validation": training["validation"] + ", for stopping, calibration and any blend",
        "Inputs": counted(len(model.variables_), "variable")
        + ("" if window.clock is None else f", {_period(window)}"),
        "Prediction times": _times(model._layout.roles, training["target"]),
        "Scaling": "Fitted on the training data alone; categories are levels without an order",
        "Gaps": _gaps(model),
        "Class imbalance": _imbalance(model) if type(model).__name__ == "Classifier" else "",
        "Recalibrated": f"On {counted(n, 'further sample')}"
        if (n := training.get("n_recalibrated"))
        else "No",
        "Threshold": f"{model.threshold:g}, chosen for {aim}" if (aim := model._chosen_for()) else "",
        "Output": _OUTPUTS[type(model).__name__],
        "Software": f"unfilled {__version__}",
    }
    return Grid([["What", "How"], *([name, text] for name, text in rows.items() if text)], "<<")


def _settings(model: Any) -> str:
    usual = type(model)().get_params(deep=False) | {"model": name_of(model.model_)}
    given = model.get_params(deep=False)
    changed = [
        name
        for name in given
        if name not in ("verbose", "device", "n_jobs") and repr(given[name]) != repr(usual[name])
    ]
    return ", ".join(f"{name}={given[name]!r}" for name in changed) or "The defaults"


def _members(model: Any) -> str:
    if not hasattr(model, "members_"):
        return ""
    rows = model.members_["name", "weight", "folds"].iter_rows()
    return ", ".join(
        f"{name} (weight {weight:.2f}, {counted(folds, 'fold')})" for name, weight, folds in rows
    )


def _training_data(training: dict[str, Any]) -> str:
    counts = ", ".join(f"{count:,} {name}" for name, count in training["outcomes"][:20])
    drawn = f", of which {training['n_drawn']:,} were drawn" if "n_drawn" in training else ""
    return counted(training["n_samples"], "sample") + (f" ({counts})" if counts else "") + drawn


def _times(roles: Roles, target: Any) -> str:
    parts = [] if roles.every is None else [f"Every {_length(roles.every)} of each stay"]
    for name, event, within, until in roles.upcoming:
        if name == target:
            followed = "" if until is None else f", where {quoted(until)} shows enough follow-up"
            parts.append(f"The outcome is {quoted(event)} within {_length(within)}{followed}")
    return ". ".join(parts)


def _length(length: str | float) -> str:
    return length if isinstance(length, str) else f"{length:g}"


def _period(window: Any) -> str:
    length = window.clock.spell(window.length)
    return f"over {length} up to the prediction time" if window.backward else f"over {length} from each start"


def _parts(model: Any) -> list[tuple[Any, Any]]:
    """The settings and the fit of each member, or of the one model."""
    members = getattr(model._fitted, "members", None)
    return [(each.model, each.fitted) for each in members] if members else [(model.model_, model._fitted)]


def _resolved(settings: Any, fitted: Any) -> str:
    values = [
        f"{name}={value}" for name, value in settings.get_params(deep=False).items() if value is not None
    ]
    preparation = getattr(fitted, "preparation", None)
    bins = getattr(getattr(preparation, "tokenizer", preparation), "bins", None)
    if bins is not None and bins.window.clock is not None:
        values.append(f"{counted(bins.count, 'bin')} of {bins.window.clock.spell(bins.step)}")
    return f"{name_of(settings)}: {', '.join(values)}, and the rest by the size of the data"


def _imbalance(model: Any) -> str:
    focal = [name_of(each) for each, _ in _parts(model) if getattr(each, "focal_gamma", 0)]
    way = "No resampling and no class weights"
    if any(model._training.get("shift", ())):
        way = "Fewer samples were drawn of the common classes, and the log odds are corrected for that"
    return way + (f"; focal loss in {listed(focal)}, then calibration" if focal else "")


def _gaps(model: Any) -> str:
    if imputing := [name_of(each) for each, _ in _parts(model) if each._imputes]:
        return f"Imputed from the training data, in {listed(imputing)}"
    return "Left as gaps: no value is imputed, and no sample is dropped for them"


def tripod(result: Evaluation, evidence: Evidence) -> list[Any]:
    covered = {
        "11": "Missing data: Variables and Model",
        "12b, 12c": "Handling of predictors, the type of model and its internal validation: Model",
        "12e": "Measures and plots: Performance",
        "12f, 24": "Updating: Model",
        "12g, 13, 15": "The software, class imbalance, the output and any threshold: Model and Performance",
        "20b": "The participants' characteristics: Cohort and Variables",
        "20c": "The development data beside the evaluated: Variables" if len(evidence.fits) == 1 else "",
        "21": "Numbers of participants and outcomes: Cohort and Model",
        "23a": "Performance with intervals: Performance" + (" and Subgroups" if result.subgroups else ""),
    }
    left = _FOR_THE_AUTHOR | ({} if result.subgroups else {"23a": "Performance in key subgroups"})
    return [
        "This page gives the facts for these items of the TRIPOD+AI checklist (Collins et al., BMJ 2024). The reasons "
        "for each choice, such as the threshold, are the author's to give.",
        Grid([["Item", "Covered: where"], *([item, text] for item, text in covered.items() if text)], "<<"),
        Grid([["Item", "Left to the author"], *map(list, left.items())], "<<"),
    ]
