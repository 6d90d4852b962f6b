import numpy as np
import pytest
import torch

from caveat import lens
from caveat.bundle.schema import ImageInput
from caveat.datasets.examples import Examples
from caveat.inputs import ImageEncoder
from caveat_training.fit.depth_views import Frames, View, move_camera, random_view
from tests import tiny

REACH = lens.reach_of(60)


@pytest.mark.parametrize("frame", [(24, 32), (32, 24)])
def test_a_plain_view_is_what_the_service_would_see(frame):
    examples = tiny.examples("depth", 2)
    photos, _ = Frames(examples, frame).plain(torch.arange(2))
    schema = ImageInput(encoding="upright-padded-bilinear", height=frame[0], width=frame[1], channels=3)
    assert np.abs(photos.numpy() - ImageEncoder(schema).encode(examples.inputs).tensor).mean() < 1.5


def test_a_moved_camera_keeps_the_distance_between_two_points_on_a_wall():
    """The wall is 2 m away, and its colours are its own coordinates in metres."""
    torch.manual_seed(0)
    side = (torch.arange(400) + 0.5) / 200 - 1
    down, across = torch.meshgrid(side * REACH, side * REACH, indexing="ij")
    wall, taken = 2 * torch.stack([across, down, down]).expand(40, -1, -1, -1), View((400, 400), REACH)
    views = [random_view(taken, REACH, unusual=True) for _ in range(40)]
    assert len({view.size for view in views}) > 3
    photos, depths = move_camera(wall, torch.full((40, 1, 400, 400), 2.0), [taken] * 40, views, (100, 100))
    for photo, depth, view in zip(photos, depths[:, 0], views, strict=True):
        places = [(50, 35), (50, 65), (35, 50)]
        points = torch.tensor(
            [[(x - 49.5) / 50 * view.reach, (y - 49.5) / 50 * view.reach, 1] for y, x in places]
        )
        points *= torch.stack([depth[place] for place in places])[:, None]
        colours = torch.stack([photo[:2, *place] for place in places])
        torch.testing.assert_close(torch.pdist(points), torch.pdist(colours), rtol=0.01, atol=0)


def test_a_thing_is_taught_the_depth_that_its_size_in_the_frame_means_through_the_models_own_lens():
    """A square 0.4 m wide and 2 m away, in a photo from a longer lens than the model's."""
    focal, photo = 160 / lens.reach_of(45), np.zeros((240, 320, 3), np.uint8)
    half = round(focal * 0.2 / 2)
    photo[120 - half : 120 + half, 160 - half : 160 + half] = 255
    sizes = [lens.PhotoSize((240, 320)).through(45)]
    frames = Frames(Examples([photo], [np.full((240, 320), 2, "f4")], ["a"], sizes=sizes), (240, 320), 60)
    for view in [View((3, 4), REACH / 1.6), View((4, 3), REACH), View((9, 16), REACH * 1.2)]:
        photos, depths = frames.seen(torch.tensor([0]), [view])
        pixels = (photos[0, 120, :, 0] > 140).sum().item()
        assert depths[0, 120, 160].item() == pytest.approx(160 / REACH * 0.4 / pixels, rel=0.04)


def test_a_hole_stays_on_its_part_of_the_photo_and_is_never_blended():
    torch.manual_seed(0)
    depths, taken = torch.full((20, 1, 40, 40), 2.0), View((40, 40), REACH)
    depths[..., 10:25, 8:18] = 0
    views = [random_view(taken, REACH) for _ in range(20)]
    photos, moved = move_camera(depths.expand(-1, 3, -1, -1), depths, [taken] * 20, views, (32, 32))
    assert (moved[photos[:, :1] == 0] == 0).all()
    assert (moved[photos[:, :1] == lens.PADDING] == 0).all()
    assert (photos[:, :1] == 0).sum() > 20 * 50
    assert moved[moved > 0].min() > 1.4
