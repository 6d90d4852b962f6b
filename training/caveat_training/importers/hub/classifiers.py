"""An image or text classifier from the Hugging Face hub or a local folder."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from caveat.arrays import Array, Floats, Integers
from caveat.bundle.schema import TextInput
from caveat.datasets.examples import Examples
from caveat.datasets.images import read_images
from caveat.datasets.tables.texts import read_texts, tokenised
from caveat.errors import CaveatError
from caveat.inputs import ImageEncoder, TextEncoder
from caveat.inputs.text import TOKENIZER
from caveat.progress import progress, say, some
from caveat_training.export import export
from caveat_training.importers.hub.pixels import Preprocessing
from caveat_training.importers.labels import match_labels
from caveat_training.importers.source import (
    FEATURES,
    SCORES,
    SOFTMAX,
    Alternative,
    ConversionError,
    Converted,
    Given,
    blaming,
)
from caveat_training.networks.sentences import load_tokenizer, longest_input

_LIBRARY = "Hugging Face"
_TOKENS_IN_A_BATCH, _IMAGES_IN_A_BATCH = 1024, 4
_TEXTS_TRIED = 256
_USUAL_LIMITS = (16, 32, 64, 128, 256, 384, 512)


def takes_images(given: Given) -> bool:
    """Or else text, from its configuration alone."""
    name = given.source
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with blaming(
        f"{name} is not a model file, a folder with a config.json or a model on the hub", CaveatError
    ):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    built = (config.architectures or [config.model_type])[0]
    if "ForSequenceClassification" not in built and "ForImageClassification" not in built:
        raise CaveatError(
            f"{name} is a {built}, and not a classifier of images or texts. To fit one on it, give it to "
            "`caveat train text` or `caveat train images` as --backbone"
        )
    if config.num_labels < 2 or config.problem_type == "regression":
        raise ConversionError(f"{name} gives a number, and a bundle of images or texts chooses a label")
    stated = config.problem_type == "multi_label_classification" or "sigmoid" in str(
        getattr(config, "function_to_apply", "")
    )
    if stated and not given.output:
        raise ConversionError(
            f"{name} has a sigmoid for each label, so it can give several labels at once, and a bundle chooses one. "
            "If each input has one label, pass --output sigmoids"
        )
    return "ForImage" in built


def convert_texts(given: Given) -> Converted:
    assert given.text and given.target
    table = read_texts(given.data, given.text, given.target, given.reading, given.group)
    model = _load(given.source, transformers.AutoModelForSequenceClassification)
    labels, examples, guessed = _labels(given, model, table.examples)
    tokenizer = load_tokenizer(given.source)
    longest = min(longest_input(model, tokenizer), 8192)
    if (given.max_tokens or 0) > longest:
        raise CaveatError(
            f"--max-tokens {given.max_tokens} is more than the {longest} that {given.source} can read"
        )
    # A tokenizer that is saved after training keeps the length at which it cut the texts.
    saved = (tokenizer.backend_tokenizer.truncation or {}).get("max_length", longest)
    schema = TextInput(max_tokens=given.max_tokens or min(saved, longest), column=table.column)
    files = {TOKENIZER: tokenizer.backend_tokenizer.to_str().encode()}
    tokens, cut = tokenised(TextEncoder(schema, files[TOKENIZER]), examples)
    if cut:
        say(
            f"{cut:,} of {len(tokens):,} texts are longer than the {schema.max_tokens} tokens that the model reads"
        )

    def answers(examples: Examples, limit: int) -> Array:
        texts = [each["text"] for each in examples.inputs]
        encoded = tokenizer(texts, truncation=True, max_length=limit)
        alike, found = defaultdict(list), np.zeros((len(texts), len(labels)))
        # BART and T5 refuse a batch whose texts differ in their number of closing marks.
        for row, ids in enumerate(encoded["input_ids"]):
            alike[len(ids), ids.count(ids[-1])].append(row)
        with progress("running the source", len(texts), delay=2) as bar:
            for (length, _), group in alike.items():
                step = max(1, _TOKENS_IN_A_BATCH // length)
                for rows in (group[at : at + step] for at in range(0, len(group), step)):
                    batch = {
                        key: torch.tensor([values[row] for row in rows]) for key, values in encoded.items()
                    }
                    found[rows] = _probabilities(given, model, batch)
                    bar.update(len(rows))
        return found

    def alternatives(rows: Integers, _: Floats, __: Floats) -> Iterator[Alternative]:
        limits = {longest} if cut and (given.predictions or not given.max_tokens) else set()
        if given.predictions:
            limits |= {limit for limit in (saved, *_USUAL_LIMITS) if limit < max(map(len, tokens))}
        for limit in limits - {schema.max_tokens}:
            found = answers(examples.take(rows), limit)
            yield Alternative(f"it reads {limit} tokens of each text", f"pass --max-tokens {limit}", found)

    # The middle is drawn out or cut short, since some models answer from their closing mark.
    plain = [ids for ids in tokens if (ids == ids[-1]).sum() == 1] or tokens
    sample = np.array([[*np.resize(ids[:-1], 5), ids[-1]] for ids in (plain * 2)[:2]], np.int32)
    limit = f"the model reads {schema.max_tokens} tokens of a text (--max-tokens)"
    graph = _exported(_ServedText(model, given.output), sample, any_length=True)
    return Converted(
        _LIBRARY,
        schema,
        graph,
        labels,
        examples,
        partial(answers, examples, schema.max_tokens),
        files,
        table.label_column,
        guessed=guessed,
        alternatives=alternatives,
        most_tried=_TEXTS_TRIED,
        assumed=[*([] if given.max_tokens else [limit]), *_softmax(given, model)],
        suspect_sigmoids=bool(_softmax(given, model)),
    )


def convert_images(given: Given) -> Converted:
    if not given.data.is_dir() and given.data.suffix.lower() != ".npz":
        raise CaveatError(f"{given.source} takes images, so DATA must be a folder of classes or an .npz file")
    images = read_images(given.data)
    model = _load(given.source, transformers.AutoModelForImageClassification)
    labels, examples, guessed = _labels(given, model, images.examples)
    pixels = Preprocessing(given.source)

    def own() -> Array:
        found = []
        with progress("running the source", len(examples), delay=2) as bar:
            for chunk in examples.chunks(_IMAGES_IN_A_BATCH):
                with blaming(f"the model's own image processor fails on {some(chunk.names)}", CaveatError):
                    batch = {"pixel_values": pixels.own(chunk.inputs)}
                found.append(_probabilities(given, model, batch))
                bar.update(len(chunk))
        return np.concatenate(found)

    sample = ImageEncoder(pixels.schema).encode(examples.inputs[:2]).tensor
    graph = _exported(_ServedImages(model, pixels, given.output), sample)
    return Converted(
        _LIBRARY,
        pixels.schema,
        graph,
        labels,
        examples,
        own,
        example=given.example,
        guessed=guessed,
        assumed=_softmax(given, model),
    )


class _ServedText(nn.Module):
    """Its features are the mean token, over all layers.

    What the classifier itself reads has been tuned to forget all but the label, and so says little of the topic.
    """

    def __init__(self, model: Any, output: str | None) -> None:
        super().__init__()
        self.model, self.output = model, output

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        with _pooling_each_text_alone(self.model, ids):
            output = self.model(input_ids=ids.long(), output_hidden_states=True)
        layers = output.get("hidden_states") or output.encoder_hidden_states
        features = torch.stack([tokens.mean(dim=1) for tokens in layers[1:]]).mean(dim=0)
        return _for_a_softmax(output.logits, self.output), features


@contextmanager
def _pooling_each_text_alone(model: Any, ids: Tensor) -> Iterator[None]:
    """BART, T5 and their kin classify a text's last `</s>`, which they find by counting those of the whole batch.

    That mixes up texts with a literal `</s>` in them, and fails on ids with none. Here each row finds its own.
    """
    if not (model.config.is_encoder_decoder and hasattr(model, "classification_head")):
        yield
        return
    last = ((ids == model.config.eos_token_id) * torch.arange(ids.shape[1])).argmax(dim=1)
    chosen, states = (torch.arange(ids.shape[1]) == last[:, None])[:, :, None], list[Tensor]()
    with (
        model.base_model.register_forward_hook(lambda _, __, output: states.append(output[0])),
        model.classification_head.register_forward_pre_hook(lambda *_: (states[-1] * chosen).sum(dim=1)),
    ):
        yield


class _ServedImages(nn.Module):
    """Its features are what the last layer takes."""

    def __init__(self, model: Any, pixels: Preprocessing, output: str | None) -> None:
        super().__init__()
        self.model, self.pixels, self.output = model, pixels, output

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        taken: list[Tensor] = []
        last = [layer for layer in self.model.modules() if isinstance(layer, nn.Linear)][-1]
        with last.register_forward_pre_hook(lambda _, inputs: taken.append(inputs[0])):
            logits = self.model(pixel_values=self.pixels(images)).logits
        return _for_a_softmax(logits, self.output), taken[-1].flatten(1)


def _load(name: str, auto: Any) -> Any:
    with blaming(f"cannot load {name}", CaveatError):
        model, report = auto.from_pretrained(
            name,
            dtype=torch.float32,
            attn_implementation="eager",
            trust_remote_code=False,
            output_loading_info=True,
        )
    # The library would start these at random, and only warn.
    if lacking := sorted(report["missing_keys"]):
        raise CaveatError(f"{name} holds no weights for {some(lacking, 3)}, so its answers would be random")
    return model.requires_grad_(False).eval()


def _labels(given: Given, model: Any, examples: Examples) -> tuple[tuple[str, ...], Examples, bool]:
    count = model.config.num_labels
    names = [model.config.id2label[at] for at in range(count)]
    if names == [f"LABEL_{at}" for at in range(count)] and not set(examples.truths) <= set(names):
        return match_labels(given, None, count, examples)
    # ImageNet has two classes named "crane".
    uses = Counter(names)
    distinct = [name if uses[name] == 1 else f"{name} ({at})" for at, name in enumerate(names)]
    return match_labels(given, distinct, count, examples)


def _softmax(given: Given, model: Any) -> list[str]:
    return [] if given.output or model.config.problem_type else [SOFTMAX]


def _for_a_softmax(logits: Tensor, output: str | None) -> Tensor:
    """A softmax of the logs of sigmoids scales them to sum to 1."""
    return -nn.functional.softplus(-logits) if output == "sigmoids" else logits


def _probabilities(given: Given, model: Any, batch: dict[str, Tensor]) -> Array:
    with blaming("the model itself does not run on DATA", CaveatError), torch.no_grad():
        found: Array = _for_a_softmax(model(**batch).logits.double(), given.output).softmax(dim=1).numpy()
    return found


def _exported(network: nn.Module, sample: Array, any_length: bool = False) -> bytes:
    """In float32: 8 bits would change more answers than an import may."""
    say("exporting the graph")
    with blaming(f"{type(network.model).__name__} cannot be exported to ONNX"):
        return export(network, sample, (SCORES, FEATURES), any_length)
