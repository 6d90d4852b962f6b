"""What the `depth` model's card reports beyond `caveat evaluate`: `python -m benchmarks.depth views|camera|time`."""

import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from PIL import Image

from benchmarks.harness.rounds import ratio
from caveat import lens
from caveat.bundle import find_bundle, read_bundle
from caveat.datasets.depth import read_depth
from caveat.datasets.examples import Lazy
from caveat.engine.predictor import Predictor
from caveat.evaluation import assess

HERE = Path(__file__).parents[1]
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
# The shares of a 4:3 photo's height and width that each centre crop keeps.
VIEWS = {
    "whole": (1, 1),
    "zoom 1.25": (0.8, 0.8),
    "zoom 1.6": (0.625, 0.625),
    "16:9": (0.75, 1),
    "upright": (1, 9 / 16),
}
# Runs in either checkout, so it uses the public API alone.
WORKER = """
import sys, time, caveat
model, photo = caveat.load("depth", device="cpu", threads=1), open(sys.argv[1], "rb").read()
for _ in sys.stdin:
    started = time.process_time()
    model.predict([photo])
    print(1000 * (time.process_time() - started), flush=True)
"""


@click.group(context_settings={"show_default": True})
def main():
    pass


@main.command()
@click.argument("data", type=FOLDER)
@click.option("--model", default="depth")
@click.option("--field-of-view", default=56.7, help="Of DATA's photos.")
@click.option("--view", "chosen", type=click.Choice(list(VIEWS)), multiple=True, default=list(VIEWS))
@click.option("--every", default=1, help="Take only every so many photos.")
@click.option("--untold", is_flag=True, help="Keep each crop's angle from the model.")
def views(data, model, field_of_view, chosen, every, untold):
    """Centre crops of a depth folder, which are what a longer lens or another shape of sensor would see."""
    predictor = Predictor(read_bundle(find_bundle(model)), "cpu")
    examples = read_depth(data, field_of_view=field_of_view)
    for name in chosen:
        seen = cropped(examples.take(np.arange(0, len(examples), every)), VIEWS[name])
        found = assess(predictor, replace(seen, sizes=None) if untold else seen).metrics
        bands = ", ".join(f"{band} {share:.1%}" for band, share in found["coverage_by_distance"].items())
        click.echo(
            f"{name}, {seen.sizes[0].field_of_view:.1f}°: δ1 {found['delta1']:.3f}, "
            f"coverage {found['coverage']:.1%} ({bands}), upper/lower {found['median_upper_over_lower']:.2f}, "
            f"flagged {found['false_alarms']:.1%}"
        )


@main.command()
@click.argument("data", type=FOLDER)
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--every", default=3, help="Take only every so many photos.")
def camera(data, out, every):
    """Write a depth folder as the simulated new camera of docs/guides/calibrate.md would have taken it."""
    examples = read_depth(data, field_of_view=60)  # The angle is not written.
    seen = cropped(examples.take(np.arange(0, len(examples), every)), (1 / 1.2, 1 / 1.2))
    for photo, depth, name in zip(seen.inputs, seen.truths, seen.names, strict=True):
        tinted, further = (photo * [1.12, 1, 0.82]).clip(0, 255), 1.3 * 1000 * depth
        for folder, pixels in [("rgb", tinted.astype(np.uint8)), ("depth", further.astype(np.uint16))]:
            file = (out / folder / name.removeprefix("rgb/")).with_suffix(".png")
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(file)


def cropped(examples, shares):
    def spans(shape):
        margins = (round(side * (1 - share) / 2) for side, share in zip(shape, shares, strict=False))
        return tuple(slice(margin, side - margin) for side, margin in zip(shape, margins, strict=False))

    def centre(values):
        return values[spans(values.shape)]

    def size_of(whole):
        size = lens.PhotoSize(span.stop - span.start for span in spans(whole))
        return size.through(lens.angle_of(lens.reach_of(whole.field_of_view) * size[1] / whole[1]))

    return replace(
        examples,
        inputs=Lazy(examples.inputs, lambda file: centre(np.asarray(Image.open(file).convert("RGB")))),
        truths=Lazy(examples.truths, centre),
        sizes=[size_of(whole) for whole in examples.sizes],
    )


@main.command()
@click.argument("other", type=FOLDER)
@click.option("--repeats", default=60, help="Rounds, in which each side answers once.")
def time(other, repeats):
    """CPU time from a JPEG to its maps on one thread, over that of the checkout OTHER with its own model."""
    sides = {"other": (other, "auto"), "auto": (HERE, "auto"), "float32": (HERE, "float32")}
    times, workers = {side: [] for side in sides}, {}
    with ExitStack() as stack:
        for side, (checkout, precision) in sides.items():
            paths = [str(checkout / "service"), str(checkout / "models"), *sys.path]
            worker = subprocess.Popen(
                [sys.executable, "-c", WORKER, HERE / "examples/room.jpg"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "CAVEAT_PRECISION": precision},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            workers[side] = stack.enter_context(worker)
        for _ in range(repeats):
            for side in np.random.default_rng().permutation(list(sides)):
                print(file=workers[side].stdin, flush=True)
                times[side].append(float(workers[side].stdout.readline()))
    for side, own in times.items():
        shown = "×{:.3f} ({:.2f} to {:.2f})".format(*ratio(own, times["other"]))
        click.echo(f"{side}: {np.median(own):.1f} ms, {shown}")


if __name__ == "__main__":
    main()
