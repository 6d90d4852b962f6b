"""Text to token ids, by the tokenizer that the bundle holds."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from caveat.arrays import Array
from caveat.bundle.schema import TextInput
from caveat.errors import BundleError, InputError, LimitError
from caveat.inputs.batch import INPUT, NO_TOKEN, Batch, Encoder, Layout
from caveat.inputs.cells import read_text

TOKENIZER = "tokenizer.json"
_FORM = 'this model takes {"text": "..."}'
_EMPTY = "is empty: there is nothing for the model to read"


def is_blank(text: str) -> bool:
    """Whether it has nothing but spaces, control characters and invisible ones."""
    return all(letter.isspace() or unicodedata.category(letter) in ("Cc", "Cf") for letter in text)


def read_text_input(given: Any, max_characters: int) -> str:
    """As in a row, other keys beside `text` are ignored."""
    if type(given) is dict or isinstance(given, Mapping):
        given = given.get("text")
    if not isinstance(given, str):
        raise InputError(f"{'is missing' if given is None else 'must be a string'}: {_FORM}", field="text")
    if is_blank(checked_text(given, max_characters)):
        raise InputError(_EMPTY, field="text")
    return given


def read_text_cell(max_characters: int, cell: Any) -> str | None:
    """A row's text is kept as it is written. None where it is empty."""
    if isinstance(cell, list | dict | bytes):
        raise InputError("must be a string")
    text = cell if isinstance(cell, str) else read_text(cell) or ""
    return None if is_blank(checked_text(text, max_characters)) else text


def checked_text(text: str, max_characters: int) -> str:
    if len(text) > max_characters:
        raise LimitError(
            f"has {len(text):,} characters, past the limit of {max_characters:,}: send the part that matters",
            field="text",
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"is not valid Unicode: character {error.start + 1:,} is a lone surrogate, as when text is cut within "
            "an emoji or decoded with the wrong encoding",
            field="text",
        ) from None
    return text


class Tokeniser:
    def __init__(self, tokenizer: bytes | None, max_tokens: int) -> None:
        if tokenizer is None:
            raise BundleError(f"a text model needs {TOKENIZER} among the manifest's files")
        self._max_tokens = max_tokens
        # Its own pool of threads would ignore `threads`, and costs a short text more than it saves.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        try:
            self._tokenizer = Tokenizer.from_buffer(tokenizer)
            self._tokenizer.no_padding()
            self._tokenizer.no_truncation()
            added = self._tokenizer.encode("a").special_tokens_mask
            # The marks that it puts around every text, such as [CLS] and [SEP]. A cut text keeps its closing ones.
            self.marks: int = sum(added)
            self._closing = added[::-1].index(0)
        except Exception as error:  # The library raises bare Exceptions.
            raise BundleError(f"{TOKENIZER} is not a tokenizer that works: {error}") from None
        if self.marks >= max_tokens:
            raise BundleError(f"max_tokens leaves no room beside the marks that {TOKENIZER} adds")

    def __call__(self, texts: list[str]) -> tuple[Array, list[bool]]:
        """(N, max_tokens) ids that end in `NO_TOKEN`s, and whether each text was cut."""
        most = self._max_tokens
        tensor, truncated = np.full((len(texts), most), NO_TOKEN, np.int32), []
        # A few at a time: a long text's tokens take a hundred times its size.
        for start in range(0, len(texts), 32):
            for index, encoding in enumerate(
                self._tokenizer.encode_batch_fast(texts[start : start + 32]), start
            ):
                ids = encoding.ids
                truncated.append(len(ids) > most)
                if truncated[-1]:
                    ids = ids[: most - self._closing] + ids[len(ids) - self._closing :]
                tensor[index, : len(ids)] = ids
        return tensor, truncated


class TextEncoder(Encoder):
    dtype = np.int32

    def __init__(self, schema: TextInput, tokenizer: bytes | None) -> None:
        self.schema, self._tokeniser = schema, Tokeniser(tokenizer, schema.max_tokens)
        self.shape: tuple[int, ...] = (schema.max_tokens,)

    @property
    def layouts(self) -> dict[str, Layout]:
        return {INPUT: Layout(self.shape, self.dtype, ragged=True)}

    def encode(self, inputs: Iterable[Any]) -> Batch:
        texts = []
        for index, given in enumerate(inputs):
            try:
                texts.append(read_text_input(given, self.schema.max_characters))
            except InputError as error:
                error.index = index
                raise
        tensor, truncated = self._tokeniser(texts)
        # Such a text has only characters that the tokenizer drops, such as U+FFFD.
        if (empty := tensor[:, self._tokeniser.marks] == NO_TOKEN).any():
            raise InputError(_EMPTY, index=int(empty.argmax()), field="text")
        return Batch({INPUT: tensor}, [()] * len(texts), [], truncated)
