"""A call's inputs to a batch, with the memory that this and the response will take accounted for."""

import math
from contextlib import closing
from time import perf_counter
from typing import Any

from PIL.Image import Image

from caveat.engine.predictor import Predictor
from caveat.inputs import Batch, ImageEncoder
from caveat.inputs.bare_png import THUMBNAIL_PIXELS
from caveat.inputs.pixels import Fitted, fit_image, full_size
from caveat.server.batching.queued import QueuedCall
from caveat.server.budget import PixelBudget
from caveat.server.replies import CLIENT_LEFT, Refusal
from caveat.server.telemetry.metrics import Histogram
from caveat.tasks import MAP_FIELDS, Options

# About what a result's common fields take in JSON, what each further number does, and a map's pixel.
_RESULT_BYTES, _NUMBER_BYTES, _PIXEL_BYTES = 500, 40, 6
# Up to this many pixels, an image is not on the budget: the number of threads bounds those.
_SMALL_IMAGE = 2**20


def response_bytes(predictor: Predictor, options: Options) -> int:
    """An estimate for one input, with any maps at the model's resolution."""
    manifest = predictor.manifest
    size = _RESULT_BYTES + _NUMBER_BYTES * (len(manifest.labels) + 2 * len(manifest.targets) ** 2)
    return size + _map_bytes(options, predictor.network.map_pixels)


class Decoder:
    """For one model, in any thread but the event loop's."""

    def __init__(
        self, predictor: Predictor, seconds: Histogram, pixels: PixelBudget, max_map_bytes: int
    ) -> None:
        self._predictor, self._seconds, self._pixels = predictor, seconds, pixels
        self._encoder, self._max_map_bytes = predictor.network.encoder, max_map_bytes

    def decode(self, call: QueuedCall) -> Exception | None:
        """Gives the call its batch, unless it fails or was dropped on the way."""
        started, inputs, call.inputs = perf_counter(), call.inputs, []
        if call.done:
            return None
        try:
            if isinstance(self._encoder, ImageEncoder):
                call.batch = self._images(self._encoder, call, inputs)
            else:
                call.batch = self._predictor.prepare(inputs)
        except Exception as error:
            return error
        self._seconds.observe(call.parse_seconds + perf_counter() - started)
        return None

    def together(self, calls: list[QueuedCall], seconds: float) -> Batch | None:
        """Faster than a call at a time. None where that must judge: a bad input, a map's size, a slow image."""
        if self._predictor.network.map_pixels:
            return None
        started, inputs = perf_counter(), [given for call in calls for given in call.inputs]
        # A call that is decoded already, or has just been dropped, holds no inputs.
        if len(inputs) != sum([call.count for call in calls]):
            return None
        try:
            if isinstance(self._encoder, ImageEncoder):
                batch = _thumbnails(self._encoder, inputs, started + seconds)
            else:
                batch = self._predictor.prepare(inputs)
        except Exception:
            return None
        share = (perf_counter() - started) / len(calls)
        self._seconds.observe_all([call.parse_seconds + share for call in calls])
        return batch

    def _images(self, encoder: ImageEncoder, call: QueuedCall, inputs: list[Any]) -> Batch:
        def fit(image: Image) -> Fitted:
            if call.done:
                raise Refusal(CLIENT_LEFT, "nobody waits for this")
            return fit_image(image, encoder.schema)

        def read(given: Any) -> Fitted:
            image = encoder.open(given)
            # The full size even for a JPEG that is decoded smaller: a progressive one still needs that much.
            if (pixels := math.prod(full_size(image))) <= _SMALL_IMAGE:
                return fit(image)
            with self._pixels.hold(pixels), closing(image):
                return fit(image)

        predictor, batch = self._predictor, encoder.encode(inputs, read)
        if predictor.network.map_pixels and call.options.map_size == "input":
            predictor.check_map_size(batch, call.options, self._max_map_bytes)
            call.reservation.grow(_map_bytes(call.options, sum(map(math.prod, batch.sizes))))
        return batch


def _thumbnails(encoder: ImageEncoder, inputs: list[Any], deadline: float) -> Batch:
    """Raises TimeoutError at the deadline, and before an image that is large enough to run past it."""

    def read(given: Any) -> Fitted:
        image = encoder.open(given)
        if math.prod(full_size(image)) > THUMBNAIL_PIXELS or perf_counter() > deadline:
            raise TimeoutError
        return fit_image(image, encoder.schema)

    return encoder.encode(inputs, read)


def _map_bytes(options: Options, pixels: int) -> int:
    return _PIXEL_BYTES * pixels * sum(MAP_FIELDS[field] for field in options.maps)
