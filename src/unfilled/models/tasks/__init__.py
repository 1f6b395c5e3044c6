"""What a model's outputs mean. Any task goes with any model."""

from unfilled.models.tasks.base import Task
from unfilled.models.tasks.classification import Classification
from unfilled.models.tasks.hazards import Hazards
from unfilled.models.tasks.regression import Regression

__all__ = ["Classification", "Hazards", "Regression", "Task"]
