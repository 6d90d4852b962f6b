"""A judge's truth: what the answer should have been, or only whether it was right."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from caveat.bundle.schema import LONGEST_TEXT
from caveat.datasets.load import DataOptions
from caveat.errors import InputError
from caveat.files import Table
from caveat.files.header import name_key
from caveat.inputs.answers import RIGHT, WRONG, answer_key, is_right, read_grade
from caveat.inputs.text import read_text_cell
from caveat.truths.base import ReadCell, Truths


class JudgeTruths(Truths):
    """The stored form is a string or `{"right": bool}`. In a table or an example, the latter is `RIGHT` or `WRONG`."""

    task, train_command = "judge", "judge"
    stored_type: ClassVar[Any] = str | dict
    further_columns = ("right",)

    @cached_property
    def _answer(self) -> Mapping[str, Any]:
        return next(feature for feature in self.features if feature["type"] == "answer")

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {answer_key(label): label for label in self.labels}

    def read(self, given: Any) -> Any:
        if type(given) is dict and list(given) == ["right"] and type(given["right"]) is bool:
            return given
        # A bare true could mean that the answer was right, or that it should have been "true".
        if type(given) not in (str, int, float) or (truth := self._read_answer(given)) is None:
            raise InputError(
                'must be the true answer as a string; or send "right": true or false in its place'
            )
        return truth

    def can_give(self, truth: Any) -> bool:
        return isinstance(truth, str) or (isinstance(truth, dict) and list(truth) == ["right"])

    def read_new_label(self, given: Any) -> Any:
        return self.read(given)

    def is_new(self, truth: Any) -> bool:
        return False

    def as_example(self, truth: Any) -> str:
        return truth if isinstance(truth, str) else RIGHT if truth["right"] else WRONG

    def cell_readers(self, table: Table, columns: Sequence[int], options: DataOptions) -> dict[int, ReadCell]:
        (own,), graded = self.columns, self._answer["graded"]
        grading = {"truth": False, "right": True, name_key(own): graded}
        return {
            at: read_grade if grading.get(name_key(table.columns[at]), graded) else self._read_answer
            for at in columns
        }

    def beside(self, truth: Any, given: Mapping[str, Any]) -> Any:
        """So that `train judge` reads an export with the flags that it was trained with."""
        answer = given[self._answer["name"]]
        if self._answer["graded"]:
            return {"right": is_right(answer, self.as_example(truth))}
        return answer.strip() if answer and truth == {"right": True} else truth

    def cells(self, truth: Any) -> list[Any]:
        if self._answer["graded"] and isinstance(truth, dict):
            return ["yes" if truth["right"] else "no"]
        return [self.as_example(truth)]

    def _read_answer(self, cell: Any) -> Any:
        text = read_text_cell(LONGEST_TEXT, cell)
        if text in (RIGHT, WRONG):
            return {"right": text == RIGHT}
        return text and self._spellings.get(answer_key(text), text.strip())
