"""What a source is given, and what it hands back. Each source is a function from the one to the other."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from caveat.arrays import Array, Floats, Integers
from caveat.bundle.schema import Input
from caveat.datasets.examples import Examples
from caveat.datasets.tables.training import TrainingTable
from caveat.errors import CaveatError
from caveat.files import Reading
from caveat.job import Job

SCORES, FEATURES = "scores", "features"
SOFTMAX = "a softmax turns its outputs into probabilities (--output)"


@dataclass(frozen=True)
class Given:
    """The command's arguments."""

    job: Job
    source: str
    """A path or a hub name. Empty with `scores`."""
    data: Path
    target: str | None = None
    text: str | None = None
    scores: tuple[str, ...] = ()
    predictions: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    """In the order of the model's outputs."""
    trust_pickle: bool = False
    reading: Reading = field(default_factory=Reading)
    unit: str | None = None
    drop: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    features: tuple[str, ...] = ()
    fill: tuple[str, ...] = ()
    scale: tuple[str, ...] = ()
    shift: tuple[str, ...] = ()
    sparse: bool = False
    rounds: int | None = None
    target_transform: str | None = None
    offset: str | None = None
    exposure: str | None = None
    output: str | None = None
    max_tokens: int | None = None
    image_size: int | None = None
    resize: int | None = None
    channel_order: str | None = None
    pixel_mean: tuple[float, ...] = ()
    pixel_std: tuple[float, ...] = ()
    example: dict[str, JsonValue] | None = None


@dataclass(frozen=True)
class Alternative:
    """Another way to run the model, which its file does not rule out."""

    cause: str
    """Completes "DATA fits the model far better if"."""
    remedy: str
    answers: Floats
    suspected: bool = False
    """Whether something other than its answers points to it, such as the range of the trees' splits."""


@dataclass(frozen=True)
class Converted:
    name: str
    """Of the library, such as LightGBM."""
    schema: Input
    graph: bytes
    """From the encoder's tensor to `scores`: (N, K) logits, or (N, 1) numbers. A network also gives `features`."""
    labels: tuple[str, ...]
    """In the order of the scores. None for a number."""
    examples: Examples
    own: Callable[[], Array]
    """The source library's answers to all the examples: (N, K), largest at its prediction, or (N, 1) numbers."""
    files: dict[str, bytes] = field(default_factory=dict)
    label_column: str = "label"
    example: dict[str, JsonValue] | None = None
    alone: bool = False
    """Whether the graph must be given one input at a time."""
    guessed: bool = False
    """Whether the order of the labels is a guess."""
    margins: bool = False
    """Whether the scores only rank the labels, and need a scale to be logits."""
    step: str = "the model"
    """What to name if the answers differ."""
    table: TrainingTable | None = None
    known: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For each column, the categories that the model itself knows."""
    trained_rows: int | None = None
    """How many rows trained the model, where it says."""
    alternatives: Callable[[Integers, Floats, Floats], Iterable[Alternative]] = lambda *_: ()
    """For some of the examples, given their places, their scores and what their answers should be."""
    most_tried: int = 3000
    """How many examples the alternatives are tried on."""
    doubts: Sequence[str] = ()
    """Signs that the model was misread. Each refuses an import that has no `--predictions`."""
    assumed: Sequence[str] = ()
    """What neither the file nor a flag says. Each completes "It was assumed that"."""
    suspect_sigmoids: bool = False
    """Whether logits that look like those of sigmoids refuse it. Image models often train so and serve a softmax."""


class ConversionError(CaveatError):
    """A model that cannot be served as it is."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason}. The model can stay where it is: put its output in DATA, and use caveat import --scores"
        )


class FreeTextError(ConversionError):
    """A table model that reads words. As categories, they would give one answer for every new text."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. To learn from the texts, use caveat train text")


@contextmanager
def blaming(failure: str, kind: type[CaveatError] = ConversionError) -> Iterator[None]:
    """Around another library's code, which may raise anything."""
    try:
        yield
    except CaveatError:
        raise
    except Exception as error:
        said = " ".join(str(error).partition("Stack trace")[0].split()).rstrip(".")
        printable = "".join(filter(str.isprintable, said))
        raise kind(f"{failure} ({type(error).__name__}: {printable[:200]})") from None
