"""Raw outputs to results. A new task is one file here, and one recipe in training."""

from typing import Any

from caveat.bundle.manifest import ModelSpec, TaskName
from caveat.tasks.base import Options, Task
from caveat.tasks.classification import Classification
from caveat.tasks.depth import MAP_FIELDS, Depth
from caveat.tasks.multi_regression import MultiRegression
from caveat.tasks.regression import Regression

__all__ = ["MAP_FIELDS", "Options", "Task", "task_for"]

_TASKS: dict[TaskName, type[Task[Any]]] = {
    "classification": Classification,
    "regression": Regression,
    "multi_regression": MultiRegression,
    "depth": Depth,
}


def task_for(spec: ModelSpec) -> Task[Any]:
    return _TASKS[spec.task](spec)
