"""What a column's name says that it holds: the id of a patient or a record, codes, or a role of long form."""

import re
from collections.abc import Collection, Iterable

VARIABLE_WORDS = "test|variable|parameter|code|item(?:id)?|analyte|measurement"
VALUE_WORDS = "value|valuenum|result"
"""For the two columns of events in long form."""

_PATIENT = (
    "patient|pat|pt|subject|subj|person|participant|individual|member|beneficiary|bene"
    "|respondent|donor|recipient|child|infant|client|paciente"
)
_OTHER_RECORD = (
    "stay|icustay|unitstay|healthsystemstay|encounter|enc|admission|adm|hadm|hospitalization|hospitalisation"
    "|episode|visitoccurrence|visitdetail|case|sample|specimen|accession|record|rec|row"
)
_QUALIFIER = "(?:unique|uniq|anon|anonymous|anonymi[sz]ed|pseudo|hashed|master|study|hospital|icu|ed)?"
_ID = "(?:id|ids|uid|uuid|guid|identifier|key|no|nr|nbr|num|number|sn|ref)"
_NAMES_A_PATIENT = re.compile(
    rf"{_QUALIFIER}(?:(?:{_PATIENT})(?:{_ID}|code)|id(?:{_PATIENT})|(?:patient)?mrn{_ID}?)"
    r"|patient|subject|person|participant|pid|uniquepid|usubjid|empi|ssn|(?:nhs|chart|medicalrecord)(?:id|no|nr|num|number)"
)
_NAMES_ANOTHER_RECORD = re.compile(
    rf"{_QUALIFIER}(?:(?:patient)?(?:{_OTHER_RECORD}){_ID}|id(?:{_OTHER_RECORD})|id|uid|uuid|guid|identifier)"
    r"|visitid|encounter|csn|eid|seqn|rownames?|unnamed0|id(?:no|nr|num|number|code)"
)
_COUNTS_WITHIN_A_PATIENT = re.compile(
    r"(?:icu|hospital)?(?:stay|icustay|adm|admission|episode)(?:no|nr|num|number)"
)


def names_a_patient(name: str) -> bool:
    """Whether a column of this name says which patient a row belongs to.

    >>> [names_a_patient(name) for name in ("subject_id", "PatientID", "MRN", "patient_nbr", "uniquepid")]
    [True, True, True, True, True]
    >>> [names_a_patient(name) for name in ("id", "stay_id", "site_id", "inpatient", "patient_age", "PT")]
    [False, False, False, False, False, False]
    """
    return _NAMES_A_PATIENT.fullmatch(_squeezed(name)) is not None


def names_a_record(name: str) -> bool:
    """Whether a column of this name is the id of a patient, a stay, an encounter, a sample or a row.

    >>> [names_a_record(name) for name in ("ID", "mrn", "hadm_id", "patientunitstayid", "Sample No.", "row_id")]
    [True, True, True, True, True, True]
    >>> [names_a_record(name) for name in ("site_id", "race_concept_id", "lipid", "admission_number")]
    [False, False, False, False]
    """
    letters = _squeezed(name)
    if _COUNTS_WITHIN_A_PATIENT.fullmatch(letters):
        return False
    return names_a_patient(name) or _NAMES_ANOTHER_RECORD.fullmatch(letters) is not None


def _squeezed(name: str) -> str:
    """The name in lower case, without its spaces and punctuation, and without the table before a dot."""
    name = re.sub(r"^\w+\.(?=\w+_)", "", name).replace("#", "no")
    return re.sub(r"[\W_]+", "", name.lower())


def names_codes(name: str) -> bool:
    """Whether the whole numbers in a column of this name stand for categories.

    >>> [names_codes(name) for name in ("race_concept_id", "SiteID", "ICD9", "Zip code", "lipid", "codeine")]
    [True, True, True, True, False, False]
    """
    last_word = r"\b(?:id|code|itemid|icd ?\d*|zip|zipcode|postcode|drg|cpt|snomed)$"
    return re.search(last_word, words_in(name)) is not None and not names_a_record(name)


def names_censoring(name: str) -> bool:
    """Whether a column of this name may say who was censored, where a status says who had the event.

    >>> [names_censoring(name) for name in ("CNSR", "is_censored", "OS cens", "uncensored", "census", "status")]
    [True, True, True, False, False, False]
    """
    return re.search(r"\b(?:\w*cnsr|cens|censor(?:ed|ing)?|censure)\d*\b", words_in(name)) is not None


def names_an_entry(name: str) -> bool:
    """Whether a column of this name may say from when a row is at risk."""
    return re.search(r"\b(?:t?start|begin|entry|enter|from|t ?0|time ?[01])\b", words_in(name)) is not None


def is_plainly_an_entry(name: str) -> bool:
    """Whether this name is one that survival software gives to the time of a delayed entry."""
    return words_in(name) in ("t0", "t 0", "tstart", "entry", "entry time", "time entry")


def made_by_stset(columns: Collection[str]) -> list[str]:
    """The columns in which Stata's `stset` keeps a survival outcome."""
    own = [name for name in ("_t", "_d", "_t0", "_st", "_origin") if name in columns]
    return own if own[:2] == ["_t", "_d"] else []


def names_a_date(name: str) -> bool:
    return re.search(r"\b(?:date|datum|dob|dod)$|^date\b", words_in(name)) is not None


def is_id(name: str, n_distinct: int, n_filled: int) -> bool:
    """Whether an input is the id of a record, by its name and by how many different values it has.

    >>> is_id("mrn", 100, 600), is_id("patient", 2, 600), is_id("trial_id", 600, 600), is_id("site_id", 30, 600)
    (True, False, True, False)
    """
    if names_a_record(name):
        return n_distinct >= min(10, n_filled)
    # A hospital's number is the patient's, unless it has as many rows as a centre.
    if re.fullmatch(r"(?:hosp|hospital|study|registry)(?:no|nr|num|number)|rid", _squeezed(name)):
        return n_distinct > max(20, n_filled / 10)
    return n_distinct > max(20, n_filled / 2) and bool(re.search(r"(?<!concept) (?:id|key)$", words_in(name)))


def named(words: str, names: Iterable[str | None]) -> list[str]:
    """Those of `names` that are one of `words`, alone or as in `test_name`."""
    return [name for name in names if name and re.fullmatch(f"(?:{words})(?: ?(?:id|name))?", words_in(name))]


def words_in(name: str) -> str:
    """The name in lower case, with a space between its words however they were joined."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()
