"""`caveat reproduce`."""

from dataclasses import asdict
from pathlib import Path

import click
import orjson

from caveat.cli.training import EXPERIMENTS, run_experiment
from caveat.files.writing import replacing
from caveat.progress import say


@click.command()
@click.argument("experiment", type=click.Choice(list(EXPERIMENTS)), required=False, metavar="[EXPERIMENT]")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that holds the public data sets.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="reproduced",
    help="The folder for the plots, tables and trained networks.",
)
@click.option(
    "--quick", is_flag=True, help="Only check that the experiment runs. Without --data it uses made-up data."
)
@click.option("--full", is_flag=True, help="Train for much longer, which needs a GPU.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="The random seed.")
@click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    help="Where to train. auto uses the GPU if there is one.",
)
def reproduce(
    experiment: str | None, data: Path | None, out: Path, quick: bool, full: bool, seed: int, device: str
) -> None:
    """Run an experiment of the UR-ERN or the WENN paper.

    With no EXPERIMENT, the command lists the experiments and their data.
    """
    if experiment is None:
        click.echo(_listing())
        return
    if quick and full:
        raise click.UsageError("give --quick or --full, not both")
    scale = "quick" if quick else "full" if full else "small"
    folder, tables = run_experiment(experiment, out, data, scale, seed, device)

    caveat = (
        "\nA quick run only shows that the experiment works: do not quote its figures.\n" if quick else ""
    )
    heading = f"# {experiment}: {EXPERIMENTS[experiment].summary}\n\nScale: {scale}. Seed: {seed}.\n{caveat}"
    text = "\n".join([heading, *(table.markdown() for table in tables)])
    with replacing(folder / "results.md") as file:
        file.write(text.encode())
    results = {"scale": scale, "seed": seed, "tables": [asdict(table) for table in tables]}
    with replacing(folder / "results.json") as file:
        file.write(orjson.dumps(results, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY))
    click.echo(text)
    say(f"tables and figures are in {folder}")


def _listing() -> str:
    lines = [
        f"{name:<14}{entry.paper:<8}{entry.summary}{'  [--data]' if entry.data else ''}"
        for name, entry in EXPERIMENTS.items()
    ]
    sources = dict.fromkeys(source for entry in EXPERIMENTS.values() for source in entry.data)
    return "\n".join([*lines, "", "--data is a folder that holds:", *(f"  {source}" for source in sources)])
