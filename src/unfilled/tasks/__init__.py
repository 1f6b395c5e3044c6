"""What a model's outputs mean. Any task goes with any model."""

from unfilled.tasks.base import Task
from unfilled.tasks.classification import Classification
from unfilled.tasks.regression import Regression
from unfilled.tasks.survival import Hazards

__all__ = ["Classification", "Hazards", "Regression", "Task"]
