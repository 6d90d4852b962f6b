import json
from pathlib import Path

import pytest
import torch
from transformers import AutoModel

from caveat.errors import CaveatError
from caveat_training.networks.depth import DepthNetwork
from caveat_training.networks.pretrained import DEFAULT_BACKBONE, REVISIONS, Pretrained
from caveat_training.networks.served import Summary
from tests.rooms import write_backbone


@pytest.mark.parametrize("family", ["Dinov2", "ViT"])
def test_a_transformer_fixed_to_a_size_answers_as_the_library_does(tmp_path, family):
    folder = write_backbone(tmp_path, family)
    statistics = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.5, 0.5, 0.5]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(statistics))
    backbone = Pretrained(folder, (30, 44))
    assert backbone.size == (28, 42)
    photos = torch.randint(256, (2, 28, 42, 3), dtype=torch.uint8)
    pixels = ((photos / 255 - torch.tensor([0.5, 0.4, 0.3])) / 0.5).permute(0, 3, 1, 2)
    options = {"interpolate_pos_encoding": True} if family == "ViT" else {}
    expected = AutoModel.from_pretrained(folder)(pixels, output_hidden_states=True, **options)
    summary, maps = backbone(photos)
    torch.testing.assert_close(summary, expected.last_hidden_state[:, 0], atol=1e-4, rtol=0)
    # Row 1, column 0 is the fourth patch, after the class token.
    torch.testing.assert_close(maps[0][:, :, 1, 0], expected.hidden_states[1][:, 4], atol=1e-4, rtol=0)


def test_a_convolutional_backbone_gives_depth_that_ignores_batch_mates_even_in_training(tmp_path):
    network = DepthNetwork(Pretrained(write_backbone(tmp_path, "ResNet"), (28, 42))).train()
    photos = torch.randint(256, (3, 28, 42, 3))
    raw, features = network(photos)
    assert (raw.shape, features.shape) == ((3, 4, 16, 24), (3, 16))
    torch.testing.assert_close(network(photos[:1])[0], raw[:1], atol=1e-4, rtol=0)
    assert len(network.backbone.blocks()) == len(network.backbone.channels) == 2


def test_a_teacher_enlarges_small_images_as_bicubic_resizing_does(tmp_path):
    backbone = Pretrained(write_backbone(tmp_path, "Dinov2"), (28, 42))
    photos = torch.randint(256, (2, 9, 16, 3), dtype=torch.uint8)
    large = torch.nn.functional.interpolate(photos.permute(0, 3, 1, 2).float(), (28, 42), mode="bicubic")
    expected = backbone(large.clamp(0, 255).permute(0, 2, 3, 1)).summary
    torch.testing.assert_close(Summary(backbone)(photos)[0], expected, atol=1e-4, rtol=0)


def test_a_folder_that_holds_no_backbone_is_refused(tmp_path):
    with pytest.raises(CaveatError, match=r"cannot load backbone .* config\.json and weights"):
        Pretrained(str(tmp_path), (28, 28))
    write_backbone(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(CaveatError, match="cannot load backbone"):
        Pretrained(str(tmp_path), (28, 28))


def test_the_default_backbone_is_its_pinned_revision_though_the_hub_has_moved_on(tmp_path, monkeypatch):
    cached = tmp_path / f"models--{DEFAULT_BACKBONE.replace('/', '--')}"
    pinned, later = (cached / "snapshots" / name for name in (REVISIONS[DEFAULT_BACKBONE], "f" * 40))
    write_backbone(pinned)
    write_backbone(later, "ResNet")
    (pinned / "preprocessor_config.json").write_text(json.dumps({"image_mean": [1, 1, 1]}))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(later.name)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    backbone = Pretrained(DEFAULT_BACKBONE, (28, 28))
    assert (backbone.patch, backbone.mean.flatten().tolist()) == (14, [255] * 3)
    terms = Path(__file__).parents[3].joinpath("docs/reference/terms.md").read_text()
    assert all(name in terms and revision in terms for name, revision in REVISIONS.items())
