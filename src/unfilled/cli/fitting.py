"""`unfilled fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from unfilled.cli.output import check_output, say
from unfilled.cli.reading import Data, Reading, name_list, with_reading
from unfilled.errors import counted, printable, quoted


@with_reading
def fit(
    data: Data,
    reading: Reading,
    target: Annotated[str, Option(metavar="<COL>", help="The outcome to predict.")],
    out: Annotated[Path, Option(metavar="<MODEL>", help="Where to save the model.")],
    window: Annotated[
        str | None, Option(help='How much of a sample to use: 48h, a number, or "all".')
    ] = None,
    step: Annotated[str | None, Option(help="The length of a bin. By default it is chosen for you.")] = None,
    model: Annotated[str, Option(help="The model's name.")] = "auto",
    categorical: Annotated[
        list[str] | None, Option(metavar="<COLS>", help="Numbers that are categories.")
    ] = None,
    pos_label: Annotated[str | None, Option(help="Of two classes, the one that metrics are about.")] = None,
    test_size: Annotated[float | None, Option(help="Hold out this share, and score the model on it.")] = None,
    seed: Annotated[int, Option(help="The seed of the split and the training.")] = 0,
    max_epochs: Annotated[int | None, Option(help="The length of the schedule.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds that the fit may take.")] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    n_jobs: Annotated[int | None, Option(help="The number of threads.")] = None,
) -> None:
    """Train a model and save it. Ctrl-C keeps the best model so far."""
    check_output(out, *reading.files(data))
    cohort, test = reading.cohort(data, outcome=target), None
    import unfilled as uf

    if test_size is not None:
        cohort, test = cohort.split(test_size, stratify=target, random_state=seed)
    estimator = uf.Classifier(
        model,
        window=window,
        step=step,
        categorical=name_list(categorical),
        pos_label=pos_label,
        max_epochs=max_epochs,
        time_limit=time_limit,
        device=device,
        n_jobs=n_jobs,
        random_state=seed,
        verbose=True,
    ).fit(cohort, target)
    estimator.set_params(verbose=None).save(out)
    say(f"{_summary(estimator)}\nSaved {printable(out, 500)}.")
    if test is not None:
        print(uf.evaluate(estimator, test, target))


def _summary(estimator: Any) -> str:
    from unfilled.models.registry import name_of

    training, history = estimator._training, estimator._fitted.history
    text = (
        f"Fitted {name_of(estimator.model_)} on {counted(training['n_samples'], 'sample')} "
        f"({training['n_validation']:,} of them for validation) and {counted(len(estimator.variables_), 'variable')}: "
        f"{counted(history.n_epochs, 'epoch')}, the best was {history.best_epoch}."
    )
    return (
        text
        if estimator.pos_label_ is None
        else f"{text} The positive class is {quoted(estimator.pos_label_)}."
    )
