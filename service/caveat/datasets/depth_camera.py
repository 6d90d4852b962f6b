"""What a depth bundle knows of lenses, from the photos that train or calibrate it. No torch."""

import numpy as np

from caveat import lens
from caveat.bundle.manifest import Camera
from caveat.datasets.examples import Examples
from caveat.progress import say

ZOOMS = (0.7, 2.0)
"""The lenses that training imitates, as their focal length over the camera's own."""


def trained_camera(examples: Examples) -> Camera | None:
    if not (angles := _angles(examples)):
        say(
            "the photos' lens is unknown, so the model will suit that lens alone: give --field-of-view for others"
        )
        return None
    own = _own(angles)
    imitated = [_bounded(lens.angle_of(lens.reach_of(own) / zoom)) for zoom in ZOOMS]
    known = [*angles, *imitated]
    return Camera(field_of_view=own, reference=own, narrowest=min(known), widest=max(known))


def site_camera(old: Camera | None, examples: Examples) -> Camera | None:
    """The site's camera becomes the bundle's own, and its lenses are familiar from then on.

    Where the old one is unknown, the bias that calibration corrects holds the difference between the two.
    """
    if not (angles := _angles(examples)):
        if old:
            say(
                f"the photos are taken to be from a {old.field_of_view:.1f}° camera: if not, give --field-of-view"
            )
        return old
    own = _own(angles)
    old = old or Camera(field_of_view=own, reference=own, narrowest=own, widest=own)
    return with_lenses_of(old, examples).model_copy(update={"field_of_view": own})


def with_lenses_of(camera: Camera, examples: Examples) -> Camera:
    """The same camera, to which the examples' lenses are familiar too."""
    known = [camera.narrowest, camera.widest, *_angles(examples)]
    return camera.model_copy(update={"narrowest": min(known), "widest": max(known)})


def _angles(examples: Examples) -> list[float]:
    """Across the longer side of each photo whose lens is known."""
    return [_bounded(lens.angle_of(size.reach)) for size in examples.sizes or () if size.reach]


def _bounded(angle: float) -> float:
    return min(max(round(angle, 3), 0.01), 179.99)


def _own(angles: list[float]) -> float:
    own = float(np.quantile(angles, 0.5, method="lower"))
    say(f"the camera sees {own:.1f}° across a photo's longer side")
    return own
