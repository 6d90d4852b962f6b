"""Plain peers for a depth model: `python -m benchmarks.depth_peer TRAIN TEST`.

One is the training photos' mean map. The other is a ridge regression on the frozen backbone's features.
"""

from pathlib import Path

import click
import numpy as np
import torch
from torch.nn import functional

from caveat.datasets.depth import read_depth
from caveat_training.fit.depth_views import Frames
from caveat_training.networks.pretrained import DEFAULT_BACKBONE, Pretrained

SIZE, RIDGE = (168, 224), 0.01
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def patches(backbone, examples):
    """For each photo, what the shipped decoder reads at each patch [h, w, F], and the true depths [H, W]."""
    frames = Frames(examples, SIZE)
    for at, truth in enumerate(examples.truths):
        summary, maps = backbone(frames.plain(torch.tensor([at]))[0])
        parts = [grid[0].permute(1, 2, 0) for grid in maps[-4:]]
        parts.append(summary[0].expand_as(parts[0]))
        parts = [functional.layer_norm(part, part.shape[-1:]) for part in parts]
        yield functional.pad(torch.cat(parts, dim=2), (0, 1), value=1), torch.tensor(truth)


def fit(photos):
    """The mean map of log depth, and the weights that predict what it leaves."""
    gram = moments = total = sums = count = 0
    for features, truth in photos:
        read, logs = (
            functional.adaptive_avg_pool2d(values[None], features.shape[:2]).ravel()
            for values in ((truth > 0).float(), torch.where(truth > 0, truth.log(), 0))
        )
        rows = features.flatten(0, 1) * (read > 0)[:, None]
        logs = logs / read.clamp(min=1e-9)
        gram, moments, sums = gram + rows.T @ rows, moments + rows.T @ logs, sums + rows
        total, count = total + logs, count + (read > 0)
    mean = total / count
    damped = gram.double() + RIDGE * count.sum() * torch.eye(len(gram))
    return mean.view(features.shape[:2]), torch.linalg.solve(
        damped, (moments - sums.T @ mean).double()
    ).float()


def errors(logs, truth):
    said = functional.interpolate(logs[None, None], truth.shape, mode="bilinear")[0, 0].exp()
    ratios = (said / truth)[truth > 0]
    return (torch.maximum(ratios, 1 / ratios) < 1.25).float().mean(), (ratios - 1).abs().mean()


@click.command()
@click.argument("train", type=FOLDER)
@click.argument("test", type=FOLDER)
@torch.no_grad()
def main(train, test):
    """Fit both to the depth folder TRAIN, and score them on TEST."""
    backbone = Pretrained(DEFAULT_BACKBONE, SIZE)
    mean, weights = fit(patches(backbone, read_depth(train)))
    found = [
        [errors(mean, truth), errors(mean + features @ weights, truth)]
        for features, truth in patches(backbone, read_depth(test))
    ]
    for name, (delta, relative) in zip(("mean map", "linear head"), np.mean(found, axis=0), strict=True):
        click.echo(f"{name}: δ1 {delta:.3f}, AbsRel {relative:.3f}")


if __name__ == "__main__":
    main()
