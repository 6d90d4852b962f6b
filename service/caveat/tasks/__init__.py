"""A head's outputs to results, for each task; and the one list of a request's options and a result's fields."""

from typing import Any

from caveat.bundle.manifest import ModelSpec, TaskName
from caveat.tasks.base import Task
from caveat.tasks.classification import Classification
from caveat.tasks.depth import Depth
from caveat.tasks.judge import Judge
from caveat.tasks.multi_regression import MultiRegression
from caveat.tasks.options import MAP_FIELDS, Options
from caveat.tasks.regression import Regression

__all__ = ["MAP_FIELDS", "TASKS", "Options", "Task", "task_for"]

TASKS: dict[TaskName, type[Task[Any]]] = {
    "classification": Classification,
    "regression": Regression,
    "multi_regression": MultiRegression,
    "depth": Depth,
    "judge": Judge,
}


def task_for(spec: ModelSpec) -> Task[Any]:
    return TASKS[spec.task](spec)
