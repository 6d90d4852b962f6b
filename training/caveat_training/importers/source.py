"""What a source is given, and what it hands back. Each source is a function from the one to the other."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from caveat.arrays import Array
from caveat.bundle.schema import Input
from caveat.datasets.examples import Examples
from caveat.datasets.tables.training import TrainingTable
from caveat.errors import CaveatError
from caveat.files import Reading
from caveat.job import Job

SCORES, FEATURES = "scores", "features"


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
    labels: tuple[str, ...] = ()
    """In the order of the model's outputs."""
    trust_pickle: bool = False
    reading: Reading = field(default_factory=Reading)
    unit: str | None = None
    drop: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    image_size: int | None = None
    pixel_mean: tuple[float, ...] = ()
    pixel_std: tuple[float, ...] = ()
    example: dict[str, JsonValue] | None = None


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


class ConversionError(CaveatError):
    """A model that cannot be served as it is."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason}. The model can stay where it is: put its output in DATA, and use caveat import --scores"
        )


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
