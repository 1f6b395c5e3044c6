"""For a report: how the model was made, and which items of TRIPOD+AI (Collins et al., BMJ 2024) that covers."""

from typing import TYPE_CHECKING, Any

from unfilled.analysis.evaluation.result import Evaluation
from unfilled.data.cells.roles import Roles
from unfilled.errors import counted, listed, quoted
from unfilled.estimators.base import trained
from unfilled.estimators.equation import equation_of
from unfilled.estimators.record import SupervisedRecord
from unfilled.estimators.supervised import Supervised
from unfilled.features.windows import Window
from unfilled.models.base import Fitted, Model, changed_settings, imputes, n_copies_of
from unfilled.models.ensemble import parts_of
from unfilled.models.registry import name_of
from unfilled.report.text import Grid
from unfilled.version import __version__

if TYPE_CHECKING:
    from unfilled.analysis.evaluation.evidence import Evidence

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


def outcome_title(result: Evaluation) -> str:
    return result._evidence.data.outcome.title


def how_made(result: Evaluation) -> Grid:
    """The table of the model, its training and its evaluation."""
    evidence: Evidence = result._evidence
    model = evidence.fits[0][0]
    n_fits = len(evidence.fits)
    own = trained(model)
    window = own.view.window
    record = own.record
    parts = parts_of(own.model, own.fitted)
    members = _members(model)
    chosen = own.chosen_threshold
    evaluation = "On the data given"
    if evidence.is_apparent:
        evaluation += ", which the model has partly seen (apparent)"
    rows = {
        "Estimator": f"{type(model).__name__}, with the model {quoted(name_of(own.model))}",
        "Settings": _settings(model),
        "Model settings": "; ".join(dict.fromkeys(_resolved(*each) for each in parts)),
        "Members": members + (" (in the first fold)" if n_fits > 1 and members else ""),
        "Evaluation": f"Out of fold, over {n_fits} fits of the whole procedure" if n_fits > 1 else evaluation,
        "Trained on": _training_data(record) + (", in the first fold" if n_fits > 1 else ""),
        "Sample size": record.size.verdict if record.size else "",
        "Weights": f"Samples were weighted {record.weighted}" if record.weighted else "",
        "Validation": f"{record.validation}, for stopping, calibration and any blend",
        "Inputs": counted(len(own.view.vocabulary), "variable") + _period(window),
        "Prediction times": _times(own.layout.roles, record.target),
        "Scaling": "Fitted on the training data alone; categories are levels without an order",
        "Gaps": _gaps([settings for settings, _ in parts]) + _copies(own.model),
        "Class imbalance": _imbalance([settings for settings, _ in parts], record)
        if result.class_counts
        else "",
        "Recalibrated": f"On {counted(n, 'further sample')}" if (n := record.n_recalibrated) else "No",
        "Updated": f"On {counted(n, 'sample')} of another site" if (n := record.n_updated) else "",
        "Threshold": f"{chosen.value:g}, chosen for {chosen.purpose}" if chosen else "",
        "Output": evidence.scorer.output,
        "Software": f"unfilled {__version__}",
    }
    return Grid([["What", "How"], *([name, text] for name, text in rows.items() if text)], "<<")


def _settings(model: Supervised) -> str:
    unshown = {"verbose", "device", "n_jobs"} | ({"model"} if isinstance(model.model, str) else set())
    changed = [f"{name}={value!r}" for name, value in changed_settings(model).items() if name not in unshown]
    return ", ".join(changed) or "The defaults"


def _members(model: Supervised) -> str:
    if not hasattr(model, "members_"):
        return ""
    rows = model.members_["name", "weight", "folds"].iter_rows()
    return ", ".join(
        f"{name} (weight {weight:.2f}{', ' + counted(n, 'fold') if n else ''})" for name, weight, n in rows
    )


def _training_data(record: SupervisedRecord) -> str:
    counts = ", ".join(f"{count:,} {name}" for name, count in record.outcomes[:20])
    drawn = "" if record.n_drawn is None else f", of which {record.n_drawn:,} were drawn"
    return counted(record.n_samples, "sample") + (f" ({counts})" if counts else "") + drawn


def _times(roles: Roles, target: Any) -> str:
    parts = [] if roles.every is None else [f"Every {_length(roles.every)} of each stay"]
    for rule in roles.upcoming:
        if rule.name == target:
            before = f", before {listed(rule.competing)}" if rule.competing else ""
            followed = "" if rule.until is None else f", where {listed(rule.untils)} shows enough follow-up"
            parts.append(
                f"The outcome is {listed(rule.events)} within {_length(rule.within)}{before}{followed}"
            )
    return ". ".join(parts)


def _length(length: str | float) -> str:
    return length if isinstance(length, str) else f"{length:g}"


def _period(window: Window) -> str:
    if window.clock is None:
        return ""
    length = window.clock.spell(window.length)
    return f", over {length} {'up to the prediction time' if window.backward else 'from each start'}"


def _resolved(settings: Model, fitted: Fitted) -> str:
    given = settings.get_params(deep=False)
    values = [f"{name}={value}" for name, value in given.items() if value is not None]
    preparation = getattr(fitted, "preparation", None)
    bins = getattr(getattr(preparation, "tokenizer", preparation), "bins", None)
    if bins is not None and bins.window.clock is not None:
        values.append(f"{counted(bins.count, 'bin')} of {bins.window.clock.spell(bins.step)}")
    return f"{name_of(settings)}: {', '.join(values)}, and the rest by the size of the data"


def _imbalance(models: list[Model], record: SupervisedRecord) -> str:
    focal = [name_of(each) for each in models if getattr(each, "focal_gamma", 0)]
    way = "No resampling and no class weights"
    if any(record.shift or ()):
        way = "Fewer samples were drawn of the common classes, and the log odds are corrected for that"
    return way + (f"; focal loss in {listed(focal)}, then calibration" if focal else "")


def _gaps(models: list[Model]) -> str:
    if imputing := [name_of(each) for each in models if imputes(each)]:
        return f"Imputed from the training data, in {listed(imputing)}"
    return "Left as gaps: no value is imputed, and no sample is dropped for them"


def _copies(model: Model) -> str:
    if not n_copies_of(model):
        return ""
    return ". Also trained on copies of the samples with variables lost, thinned or repeated"


def tripod(result: Evaluation, evidence: "Evidence") -> list[Any]:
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
    if result.centres:
        covered["12d, 23b"] = f"{left.pop('12d, 23b')}: Centres"
    if evidence.model is not None and equation_of(trained(evidence.model)) is not None:
        covered["22"] = "The full model: Equation"
        del left["22"]
    if not evidence.fits:
        left["11 to 13, 15"] = "How the predictions were made, and what was done about missing data"
        covered = {"20b": covered["20b"], "21": "Numbers of participants and outcomes: Cohort"} | {
            item: covered[item] for item in ("12e", "23a")
        }
    return [
        "This page gives the facts for these items of the TRIPOD+AI checklist (Collins et al., BMJ 2024). The reasons "
        "for each choice, such as the threshold, are the author's to give.",
        Grid([["Item", "Covered: where"], *([item, text] for item, text in covered.items() if text)], "<<"),
        Grid([["Item", "Left to the author"], *map(list, left.items())], "<<"),
    ]
