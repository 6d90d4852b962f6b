"""UR-ERN, figures 6 and 8: a noisy circle from its angle t, with two targets at once."""

import numpy as np
import torch

from caveat.arrays import Floats
from caveat.heads.niw import NIW, raw_width
from caveat.tasks.figures.metrics import joint_student_nll, rmse
from caveat_training.losses.niw import NIWLoss
from caveat_training.papers.setup import Setup, Table
from caveat_training.papers.ur_ern.hua import DEEP, fit_perceptron

LOSSES = {
    "ERN": NIWLoss(0),
    "UR-ERN, eq. 24": NIWLoss(as_published=True),
    "UR-ERN, our default": NIWLoss(),
}


def _sample(count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Eq. 27 and 28, the second read as a V-shaped density on [0, 2π] that is zero at π."""
    t = np.sort(np.pi * (1 + random.choice([-1, 1], count) * np.sqrt(random.random(count))))
    return t, random.normal(1, 0.1, (count, 1)) * np.stack([np.cos(t), np.sin(t)], axis=1)


def learn(setup: Setup, loss: NIWLoss, bias: float, epochs: int) -> tuple[Floats, Floats, Floats]:
    """Fresh angles (N,), their points (N, 2), and the raw outputs there of a network whose p_ν began at `bias`."""
    random = np.random.default_rng(setup.seed)
    (t, points), (fresh_t, fresh_points) = _sample(300, random), _sample(2000, random)
    inputs, fresh = (torch.tensor(angles - np.pi).float()[:, None] for angles in (t, fresh_t))
    start = [0.0] * (raw_width(2) - 1) + [bias]
    network = fit_perceptron(setup, inputs, torch.tensor(points), loss, (32, 32), start, epochs)
    return fresh_t, fresh_points, network(fresh)


def run(setup: Setup) -> list[Table]:
    rows: list[dict[str, str | float]] = []
    with setup.figure("circle", 2, 1 + len(LOSSES)) as grid:
        for (start, bias), line in zip({"outside": 0.0, "inside": DEEP}.items(), grid, strict=True):
            for (method, loss), axes in zip(LOSSES.items(), line[1:], strict=True):
                t, points, raw = learn(setup, loss, bias, setup.pick(2, 800, 5000))
                opinion = NIW.from_raw(raw, 2)
                errors = points - opinion.mean
                nll = joint_student_nll(errors, opinion.scale_matrix, opinion.degrees_of_freedom)
                epistemic = np.trace(opinion.covariances()[1], axis1=1, axis2=2)
                rows.append(
                    {
                        "HUA": start,
                        "method": method,
                        "p_ν": float(np.median(raw[:, -1])),
                        "ν": float(np.median(opinion.nu)),
                        "share with ν > 4": float(np.mean(opinion.nu > 4)),
                        "epistemic variance": float(np.median(epistemic)),
                        "RMSE": rmse(errors),
                        "NLL": float(np.median(nll)),
                    }
                )
                line[0].plot(t, opinion.nu, label=method)
                axes.scatter(*points.T, s=1, c="lightgrey")
                axes.scatter(*opinion.mean.T, s=3, c=t)
                axes.set(title=method, aspect="equal")
            line[0].set(title=f"{start} the HUA", xlabel="t", ylabel="ν", ylim=(2.5, 13.5))
        grid[0, 0].legend(fontsize="small")
    return [
        Table(
            "Medians over 2,000 fresh points, but for the share and the RMSE; ν lies between 3 and 13", rows
        )
    ]
