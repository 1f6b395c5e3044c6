"""What the tests of reading events share."""

from types import SimpleNamespace

from unfilled.data.cohort import timing


def suspected(cohort):
    return {each.word: each.message for each in cohort._data.samples.notes.suspicions}


def summary(cohort):
    return " ".join(cohort._data.samples.notes.lines)


def trained_on(cohort):
    """What a reader takes from a model of `cohort`, without the time that a fit takes."""
    store = cohort._data.store
    variables = [SimpleNamespace(source=n, timing=t) for n, t in timing.timings(store).items()]
    vocabulary = SimpleNamespace(variables=variables, kinds=dict.fromkeys(store.variables, "number"))
    return SimpleNamespace(__unfilled_reading__=lambda: (cohort._data.roles, vocabulary, store.clock))
