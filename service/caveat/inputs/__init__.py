"""A request's rows or images to the graph's tensor. Training uses the same code."""

from caveat.bundle.schema import ImageInput, TableInput
from caveat.inputs.batch import Batch
from caveat.inputs.image import MAX_PIXELS, ImageEncoder
from caveat.inputs.table import TableEncoder

__all__ = ["MAX_PIXELS", "Batch", "ImageEncoder", "TableEncoder", "encoder_for"]


def encoder_for(schema: TableInput | ImageInput, max_pixels: int = MAX_PIXELS) -> TableEncoder | ImageEncoder:
    return TableEncoder(schema) if isinstance(schema, TableInput) else ImageEncoder(schema, max_pixels)
