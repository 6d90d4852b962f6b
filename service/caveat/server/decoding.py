"""A job's inputs to a batch, with the memory that this and the response will take accounted for."""

import math
from contextlib import closing

from caveat.errors import InputError
from caveat.inputs import Batch, ImageEncoder
from caveat.inputs.pixels import full_size
from caveat.predictor import Predictor
from caveat.server.budget import PixelBudget
from caveat.server.jobs import Job
from caveat.tasks import MAP_FIELDS, Options

# About what a result's common fields take in JSON, what each further number does, and a map's pixel.
_RESULT_BYTES, _NUMBER_BYTES, _PIXEL_BYTES = 500, 40, 6


def response_bytes(predictor: Predictor, options: Options) -> int:
    """An estimate for one input, with any maps at the model's resolution."""
    manifest = predictor.manifest
    size = _RESULT_BYTES + _NUMBER_BYTES * (len(manifest.labels) + 2 * len(manifest.targets) ** 2)
    if manifest.task == "depth":
        size += _map_bytes(options, math.prod(predictor.network.shapes["raw"][1:]))
    return size


def decode(predictor: Predictor, job: Job, pixels: PixelBudget) -> Batch | None:
    """None where the job was dropped on the way."""
    encoder = predictor.network.encoder
    if not isinstance(encoder, ImageEncoder):
        return predictor.prepare(job.inputs)
    batches = []
    for index, given in enumerate(job.inputs):
        try:
            image = encoder.open(given)
        except InputError as error:
            error.index, error.field = index, "image"
            raise
        # The full size even for a JPEG that is decoded smaller: a progressive one still needs that much.
        with pixels.hold(math.prod(full_size(image))), closing(image):
            if job.done:
                return None
            batches.append(predictor.prepare([image], first_index=index))
    batch = Batch.join(batches)
    if predictor.manifest.task == "depth" and job.options.map_size == "input":
        predictor.check_map_size(batch, job.options, job.exchange.limits.max_map_bytes)
        job.exchange.hold.grow(_map_bytes(job.options, sum(map(math.prod, batch.sizes))))
    return batch


def _map_bytes(options: Options, pixels: int) -> int:
    return _PIXEL_BYTES * pixels * sum(MAP_FIELDS[field] for field in options.maps)
