"""A pretrained text model from the Hugging Face hub or a local folder, and its tokenizer."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, normalizers
from torch import Tensor, nn

from caveat.errors import CaveatError
from caveat_training.networks.pretrained import REVISIONS, first_line, load_backbone

# Attention's cost grows with the square of the length, and a text's start mostly shows what it is about.
_MOST_TOKENS = 512


class SentenceEncoder(nn.Module):
    """From token ids [N, L], with no padding, to one vector each. It is frozen.

    The vector has two parts: the middle layer's mean token, and the model's own embedding. The last layers have
    learned to forget the wording, which often tells a class, and more often still a foreign text.
    """

    OUTPUTS = ("summary",)
    PARTS = 2

    def __init__(self, name: str, max_tokens: int | None = None) -> None:
        super().__init__()
        self.name = name
        self.model = load_backbone(name).requires_grad_(False).eval()
        pooling = _settings(name, "1_Pooling/config.json")
        self._first_token = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"
        try:
            self.width: int = self(torch.zeros(1, 3, dtype=torch.int32))[0].shape[1]
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise CaveatError(
                f"backbone {name} cannot encode a text ({first_line(error)}): use a sentence encoder, "
                "or a model of the BERT family"
            ) from error
        loaded = load_tokenizer(name)
        trained_on = _settings(name, "sentence_bert_config.json").get("max_seq_length") or _MOST_TOKENS
        longest = longest_input(self.model, loaded)
        self.max_tokens: int = max_tokens or min(trained_on, longest, _MOST_TOKENS)
        if self.max_tokens > longest:
            raise CaveatError(f"--max-tokens {max_tokens} is more than the {longest} that {name} can read")
        self.unknown: int | None = loaded.unk_token_id
        self.tokenizer = _forgiving(loaded.backend_tokenizer).to_str().encode()

    def forward(self, ids: Tensor) -> tuple[Tensor]:
        output = self.model(input_ids=ids.long(), output_hidden_states=True)
        middle, last = output.hidden_states[len(output.hidden_states) // 2], output.last_hidden_state
        return (
            torch.cat([middle.mean(dim=1), last[:, 0] if self._first_token else last.mean(dim=1)], dim=1),
        )

    def is_among(self, weights: Iterable[Tensor]) -> bool:
        """Whether a graph with these weights holds it, going by its table of tokens, which may be in 8 bits."""
        table = self.model.get_input_embeddings().weight
        some = slice(None, None, len(table) // 1000 + 1)
        step = table[some].abs().amax(dim=1, keepdim=True) / 127
        return any(
            w.shape == table.shape and ((w[some] - table[some]).abs() <= step + 1e-9).all() for w in weights
        )


def load_tokenizer(name: str) -> Any:
    """Its `backend_tokenizer` does all the work, and needs no `transformers`."""
    import transformers

    try:
        loaded = transformers.AutoTokenizer.from_pretrained(
            name, revision=REVISIONS.get(name, "main"), trust_remote_code=False
        )
    except Exception as error:  # The hub and each format have their own errors.
        raise CaveatError(f"cannot load the tokenizer of {name} ({first_line(error)})") from error
    if not hasattr(loaded, "backend_tokenizer"):
        raise CaveatError(f"the tokenizer of {name} is written in Python, so no tokenizer.json can hold it")
    # For a folder with no vocabulary, the library makes a tokenizer that knows no word.
    if len(loaded) <= len(loaded.all_special_tokens):
        raise CaveatError(f"{name} has no tokenizer: save it there too, with tokenizer.save_pretrained")
    if loaded.truncation_side != "right":
        raise CaveatError(f"the tokenizer of {name} cuts long texts at their start, which a bundle cannot do")
    return loaded


def longest_input(model: Any, tokenizer: Any) -> int:
    """In tokens. RoBERTa and its kin count positions from just past their padding's id."""
    places = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    unused = 0 if (padding := getattr(places, "padding_idx", None)) is None else padding + 1
    known = getattr(model.config, "max_position_embeddings", 0) - unused
    return int(min(tokenizer.model_max_length, known if known > 0 else _MOST_TOKENS))


def _forgiving(tokenizer: Tokenizer) -> Tokenizer:
    """So that no answer depends on line endings, on how accents are stored, or on a phone's curly quotes."""
    plain = {r"\s+": " ", "[‘’]": "'", "[“”]": '"'}
    replacing = [normalizers.Replace(Regex(pattern), by) for pattern, by in plain.items()]
    own = [tokenizer.normalizer] if tokenizer.normalizer else []
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), *replacing, normalizers.Strip(), *own])
    return tokenizer


def _settings(name: str, file: str) -> dict[str, Any]:
    """One of the files that Sentence Transformers adds to a model. Empty where there is none."""
    from transformers.utils.hub import cached_file

    try:
        path = cached_file(name, file, revision=REVISIONS.get(name, "main"))
    except OSError:
        return {}
    try:
        return dict(json.loads(Path(path).read_bytes())) if path else {}
    except (TypeError, ValueError):
        raise CaveatError(f"backbone {name}: {file} is not a JSON object") from None
