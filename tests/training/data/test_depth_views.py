import numpy as np
import torch

from caveat.bundle.schema import ImageInput
from caveat.inputs import ImageEncoder
from caveat_training.data.depth_views import Frames, move_camera
from tests import tiny


def test_a_plain_view_is_what_the_service_would_see():
    examples = tiny.examples("depth", 2)
    photos, _ = Frames(examples, (24, 32)).plain(torch.arange(2))
    served = ImageEncoder(ImageInput(height=24, width=32, channels=3)).encode(examples.inputs).tensor
    assert np.abs(photos.numpy() - served).mean() < 1


def test_a_moved_camera_keeps_the_distance_between_two_points_on_a_wall():
    """The wall is 2 m away, and its colours are its own coordinates in metres."""
    torch.manual_seed(0)
    half = np.tan(np.radians(30))
    side = (torch.arange(100) + 0.5) / 50 - 1
    down, across = torch.meshgrid(side * half, side * half, indexing="ij")
    wall = 2 * torch.stack([across, down, down]).expand(20, -1, -1, -1)
    photos, depths = move_camera(wall, torch.full((20, 1, 100, 100), 2.0), (100, 100))
    points = depths * torch.stack([across, down, torch.ones_like(down)])
    for first, second in [((50, 20), (50, 80)), ((20, 50), (80, 50))]:
        seen = (points[:, :, *first] - points[:, :, *second]).norm(dim=1)
        true = (photos[:, :2, *first] - photos[:, :2, *second]).norm(dim=1)
        torch.testing.assert_close(seen, true, rtol=0.003, atol=0)
    assert depths[:, 0, 50, 50].std() > 0.1


def test_a_hole_stays_on_its_part_of_the_photo_and_is_never_blended():
    torch.manual_seed(0)
    depths = torch.full((20, 1, 40, 40), 2.0)
    depths[..., 10:25, 8:18] = 0
    photos, moved = move_camera(depths.expand(-1, 3, -1, -1), depths, (32, 32))
    assert (moved[photos[:, :1] == 0] == 0).all()
    assert (photos[:, :1] == 0).sum() > 20 * 50
    assert moved[moved > 0].min() > 1.4
