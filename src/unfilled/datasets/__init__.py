"""Public benchmarks, and a simulated cohort."""

from unfilled.datasets.mimic_iii import mimic3
from unfilled.datasets.physionet_2012 import physionet2012
from unfilled.datasets.physionet_2019 import physionet2019, sepsis_utility
from unfilled.datasets.simulated import simulate

__all__ = ["mimic3", "physionet2012", "physionet2019", "sepsis_utility", "simulate"]
