"""What a model takes in: a table's features, an image's size or a text's length.

A bundle must give the same answers for ever, so what a name here means never changes. A better
preprocessing gets a new name beside the old one.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first", "year-first"]
ConfidenceScale = Literal[1, 5, 10, 100, "log"]
LONGEST_TEXT = 50_000


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def require_distinct(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f'the {what} "{name}" appears {count} times')


def _optional(description: str, default: Any = None) -> Any:
    """Left out of the JSON unless it is set, so that a client which does not know it can read the rest."""
    return Field(default, description=description, exclude_if=lambda value: value == default)


class _Feature(Frozen):
    name: str
    missing: bool = Field(
        False, description="Whether training saw a missing value; if not, `null` is unfamiliar"
    )


class NumberFeature(_Feature):
    type: Literal["number"] = "number"
    mean: float
    scale: PositiveFloat
    minimum: float = Field(description="The smallest value that training saw")
    maximum: float
    decimal: DecimalMark | None = _optional("The training file's decimal mark, for text such as 1,234")
    score: Literal["number", "probability"] | None = _optional(
        "Set where it is the output of a model that runs elsewhere, and so is never `null`"
    )


class CategoryFeature(_Feature):
    type: Literal["category"] = "category"
    categories: tuple[str, ...] = Field(min_length=1)
    rare: tuple[str, ...] = Field((), description="Known, but with no column of their own in the network")
    learned: tuple[str, ...] = _optional(
        "Digests of the rare categories that a repair met in the record, whose text a bundle never holds", ()
    )


class BooleanFeature(_Feature):
    type: Literal["boolean"] = "boolean"


class DateFeature(_Feature):
    """An ISO 8601 date or time: a trend, and its place in each of `cycles`."""

    type: Literal["date"] = "date"
    mean: float = Field(description="In seconds since 1970")
    scale: PositiveFloat
    cycles: tuple[Literal["year", "week", "day"], ...] = ()
    order: DateOrder | None = _optional("The training file's, for text such as 01/02/2024")
    first_year: int | None = _optional("The earliest year that two digits mean, if not 50 before the mean")


class TextFeature(_Feature):
    """Free text, which the bundle's `tokenizer.json` turns into token ids. An empty one is missing."""

    type: Literal["text"] = "text"
    max_characters: int = Field(LONGEST_TEXT, gt=0, description="A longer text is refused")


class AnswerFeature(_Feature):
    """What an outside model answered. Any string is valid, and an empty one is missing."""

    type: Literal["answer"] = "answer"
    categories: tuple[str, ...] = Field((), description="The answers that the judge tells apart")
    open: bool = Field(False, description="Whether training saw other answers; if not, another is unfamiliar")
    graded: bool = Field(False, description="Whether a table's truth says yes or no, and not the true answer")


class ConfidenceFeature(_Feature):
    """How confident an outside model said it was. What cannot be read as a confidence is missing."""

    type: Literal["confidence"] = "confidence"
    scale: ConfidenceScale = Field(
        1, description='The number that means certain, or "log" for log probabilities'
    )


Feature = (
    NumberFeature
    | CategoryFeature
    | BooleanFeature
    | DateFeature
    | TextFeature
    | AnswerFeature
    | ConfidenceFeature
)


class MissingValue(Frozen):
    """A value that stands for none, such as -200 for "no reading"."""

    value: str
    column: str | None = _optional("A feature or a target; without it, all of them")


class TableInput(Frozen):
    kind: Literal["table"] = "table"
    encoding: Literal["standard-one-hot", "standard-one-hot-then-plain"] = "standard-one-hot"
    features: tuple[Annotated[Feature, Field(discriminator="type")], ...] = Field(min_length=1)
    missing_values: tuple[MissingValue, ...] = _optional("Values that are read as `null`", ())
    max_tokens: int | None = _optional("The model reads no more of each text, and then says `truncated`")

    @property
    def texts(self) -> list[TextFeature]:
        return [feature for feature in self.features if feature.type == "text"]

    @model_validator(mode="after")
    def _features_fit(self) -> Self:
        require_distinct((feature.name for feature in self.features), "feature")
        if bool(self.texts) != (2 <= (self.max_tokens or 0) <= 8192):
            raise ValueError("max_tokens, from 2 to 8192, goes with text features, which need it")
        return self


class Resize(Frozen):
    """What an image is resized to, before its centre is cut out."""

    to: PositiveInt | tuple[PositiveInt, PositiveInt] = Field(
        description="The shorter side, or height and width"
    )
    filter: Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]


class _Featureless(Frozen):
    """So that code about features needs no case for the inputs that have none."""

    features: ClassVar[tuple[Feature, ...]] = ()
    texts: ClassVar[tuple[TextFeature, ...]] = ()
    missing_values: ClassVar[tuple[MissingValue, ...]] = ()


class ImageInput(_Featureless):
    kind: Literal["image"] = "image"
    encoding: Literal["upright-squeezed-bilinear", "upright-padded-bilinear", "upright-resized-cropped"] = (
        "upright-squeezed-bilinear"
    )
    height: int = Field(gt=0, le=4096)
    width: int = Field(gt=0, le=4096)
    channels: Literal[1, 3]
    sixteen_bit_range: tuple[int, int] | None = _optional(
        "The values of a 16-bit image that become black and white, if not 0 and 65535"
    )
    resize: Resize | None = _optional("For `upright-resized-cropped`, which is an imported model's own way")

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if (self.resize is None) == (self.encoding == "upright-resized-cropped"):
            raise ValueError('resize goes with the encoding "upright-resized-cropped", which needs it')
        if self.resize:
            height, width = (to, to) if isinstance(to := self.resize.to, int) else to
            if height < self.height or width < self.width or self.channels != 3:
                raise ValueError("a crop must be in colour, and fit in the resized image")
        return self

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.sixteen_bit_range and not 0 <= self.sixteen_bit_range[0] < self.sixteen_bit_range[1] < 2**16:
            raise ValueError("sixteen_bit_range must rise, within 0 and 65535")
        return self


class TextInput(_Featureless):
    """The bundle's `tokenizer.json` turns a text into token ids."""

    kind: Literal["text"] = "text"
    encoding: Literal["tokenizer-json"] = "tokenizer-json"
    max_tokens: int = Field(ge=2, le=8192, description="The model reads no more, and then says `truncated`")
    max_characters: int = Field(LONGEST_TEXT, gt=0, description="A longer text is refused")
    column: str = Field("text", description="Where a table keeps the text")


Input = TableInput | ImageInput | TextInput
