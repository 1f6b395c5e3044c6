"""Public benchmarks, and a simulated cohort."""

from unfilled.datasets.icu2012 import physionet2012
from unfilled.datasets.mimic3_cohort import mimic3
from unfilled.datasets.sepsis2019 import physionet2019, sepsis_utility
from unfilled.datasets.simulated import simulate

__all__ = ["mimic3", "physionet2012", "physionet2019", "sepsis_utility", "simulate"]
