"""Which source a command's arguments name. Each library is imported only when its model comes."""

import pickle
import re
from pathlib import Path

from caveat.errors import CaveatError
from caveat_training.importers.onnx_file import OnnxFile
from caveat_training.importers.source import Converted, Given

_PICKLES = (".joblib", ".pkl", ".pickle")
_BOOSTERS = (".txt", ".json", ".ubj", ".bst", ".model", ".lgb")
# The flags that only some models take, by their names in `Given`.
_FOR_FEATURES = {"features", "fill", "scale", "shift", "sparse"}
_FOR_TABLES = {
    "target",
    "group",
    "unit",
    "drop",
    "categories",
    "time",
    "target_transform",
    "offset",
    "exposure",
}
_FOR_PIXELS = {"image_size", "resize", "channel_order", "pixel_mean", "pixel_std"}
_FOR_TEXTS = {"text", "max_tokens"}
_OPTIONAL = {*_FOR_FEATURES, *_FOR_TABLES, *_FOR_PIXELS, *_FOR_TEXTS, "example", "rounds", "output"}
_FLAGS = {"categories": "category", "features": "feature"}
_HUB_NAME = re.compile(r"\w[\w-]*(/[\w.-]+)?")


def convert(given: Given) -> Converted:
    path = Path(given.source)
    suffix = path.suffix.lower()
    if given.scores:
        from caveat_training.importers.tables import scores

        return scores.convert(_for_a_table(given, set(), "runs elsewhere"))
    known = suffix in (".onnx", *_BOOSTERS, *_PICKLES)
    if path.is_dir() or (not known and _names_a_hub_model(given.source)):
        return _from_hub(given)
    if known and not path.is_file():
        raise CaveatError(f"there is no file {path}")
    if suffix == ".onnx":
        return _from_onnx(given, OnnxFile.read(path))
    from caveat_training.importers.tables import boosters

    start, flags = _first_bytes(path), {*_FOR_FEATURES, "rounds", "output"}
    if boosters.is_booster(start):
        return boosters.convert(_for_a_table(given, flags), boosters.read_booster(path, given.rounds))
    if suffix in _PICKLES or start.startswith(pickle.PROTO):
        if not given.trust_pickle:
            raise CaveatError(
                f"opening {path.name} runs any code that is in it. If you trust whoever made it, pass --trust-pickle"
            )
        from caveat_training.importers.tables import estimators

        return estimators.convert(_for_a_table(given, flags), path)
    raise CaveatError(
        f"{given.source} is not a kind of model that can be imported: name an .onnx file, scikit-learn's .joblib or "
        ".pkl, a file from LightGBM's or XGBoost's save_model, or a Hugging Face model's name or folder. "
        "For any other, use --scores"
    )


def _first_bytes(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(64)


def _from_onnx(given: Given, file: OnnxFile) -> Converted:
    from caveat_training.importers import onnx_images
    from caveat_training.importers.tables import onnx_rows

    if len(file.inputs[0].shape) == 4:
        _allow_flags(given, {*_FOR_PIXELS, "example", "output"}, "takes images")
        return onnx_images.convert(given, file)
    return onnx_rows.convert(
        _for_a_table(given, {*_FOR_FEATURES, "output"}, "is an ONNX graph of rows"), file
    )


def _names_a_hub_model(source: str) -> bool:
    """A file that is mistyped in a folder that exists is not looked for on the hub."""
    return bool(_HUB_NAME.fullmatch(source)) and not Path(source.partition("/")[0]).exists()


def _from_hub(given: Given) -> Converted:
    from caveat_training.importers.hub import classifiers

    if classifiers.takes_images(given):
        _allow_flags(given, {"example", "output"}, "takes images and prepares them itself")
        return classifiers.convert_images(given)
    if not (given.text and given.target):
        raise CaveatError(f"{given.source} takes text: name DATA's columns with --text and --target")
    _allow_flags(given, {*_FOR_TEXTS, "target", "group", "output"}, "takes text")
    return classifiers.convert_texts(given)


def _for_a_table(given: Given, flags: set[str], model: str = "takes a table's rows") -> Given:
    if given.data.is_dir():
        raise CaveatError(f"this model takes a table's rows, and {given.data} is a folder")
    if given.target is None:
        raise CaveatError("name the column of DATA that holds the truth, with --target")
    _allow_flags(given, _FOR_TABLES | flags, model)
    return given


def _allow_flags(given: Given, allowed: set[str], model: str) -> None:
    for name in sorted(_OPTIONAL - allowed):
        if getattr(given, name):
            flag = _FLAGS.get(name, name).replace("_", "-")
            raise CaveatError(f"--{flag} has no meaning for a model that {model}")
