"""Rows with cells of free text: texts for a sentence encoder, and an outside model's answer."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from caveat.bundle.schema import TableInput
from caveat.inputs.answers import IN_TEXT, answer_key
from caveat.inputs.batch import Batch, Layout
from caveat.inputs.columns import feature_columns
from caveat.inputs.table import TableEncoder
from caveat.inputs.text import Tokeniser


def text_array(at: int) -> str:
    """The graph's input for the tokens of a row's first, second, ... text."""
    return f"text.{at}"


def embedding_output(at: int) -> str:
    """The graph's output on which the OOD score measures that text."""
    return f"embedding.{at}"


class TextRowEncoder(TableEncoder):
    """Each text's tokens are an array of their own, beside the row's columns."""

    def __init__(self, schema: TableInput, tokenizer: bytes | None) -> None:
        super().__init__(schema)
        self._texts, self._max_tokens = [feature.name for feature in schema.texts], schema.max_tokens or 0
        self._tokeniser = Tokeniser(tokenizer, self._max_tokens) if self._texts else None
        self._reads = {name: read for name, *_, read, _ in self._cells}
        pairs = zip(schema.features, feature_columns(schema), strict=True)
        self._answer = next(((f.name, own.start) for f, own in pairs if f.type == "answer"), None)

    @property
    def layouts(self) -> dict[str, Layout]:
        tokens = Layout((self._max_tokens,), np.int32, ragged=True)
        return super().layouts | {text_array(at): tokens for at in range(len(self._texts))}

    def encode(self, inputs: Iterable[Any]) -> Batch:
        batch = super().encode(rows := list(inputs))
        texts = [self._strings(rows, name) for name in self._texts]
        if self._tokeniser:
            tokens, cuts = zip(*map(self._tokeniser, texts), strict=True)
            for at, array in enumerate(tokens):
                # A graph needs a token even of an empty text, and some tokenizers add no marks.
                array[:, 0] = array[:, 0].clip(0)
                batch.arrays[text_array(at)] = array
            batch.truncated = list(map(any, zip(*cuts, strict=True)))
        if self._answer:
            name, column = self._answer
            batch.answers = self._strings(rows, name)
            batch.tensor[:, column + IN_TEXT] = [
                bool(answer) and any(answer_key(answer) in answer_key(text) for text in own)
                for answer, *own in zip(batch.answers, *texts, strict=True)
            ]
        return batch

    def _strings(self, rows: list[Any], name: str) -> list[str]:
        return [(row[name] is not None and self._reads[name](row[name])) or "" for row in rows]
