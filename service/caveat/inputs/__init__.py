"""A request's rows, images or texts to the graph's tensor. Training uses the same code."""

from collections.abc import Mapping

from caveat.bundle.schema import Input
from caveat.inputs.batch import Batch
from caveat.inputs.image import MAX_PIXELS, ImageEncoder
from caveat.inputs.table import TableEncoder
from caveat.inputs.text import TOKENIZER, TextEncoder
from caveat.inputs.text_rows import TextRowEncoder

__all__ = ["MAX_PIXELS", "Batch", "ImageEncoder", "TableEncoder", "TextEncoder", "encoder_for"]


def encoder_for(
    schema: Input, max_pixels: int = MAX_PIXELS, files: Mapping[str, bytes] | None = None
) -> TableEncoder | ImageEncoder | TextEncoder:
    """`files` are the bundle's further ones."""
    tokenizer = (files or {}).get(TOKENIZER)
    if schema.kind == "text":
        return TextEncoder(schema, tokenizer)
    if schema.kind == "image":
        return ImageEncoder(schema, max_pixels)
    worded = any(feature.type in ("text", "answer") for feature in schema.features)
    return TextRowEncoder(schema, tokenizer) if worded else TableEncoder(schema)
