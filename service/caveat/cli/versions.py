"""`caveat versions` and `caveat rollback`."""

import click

from caveat.bundle import find_bundle
from caveat.versions.history import read_history
from caveat.versions.listing import listing
from caveat.versions.store import Versions


@click.command()
@click.argument("bundle")
@click.option("--discard", metavar="VERSION", help="Delete a held candidate or an earlier version.")
@click.option("--json", "as_json", is_flag=True, help="Print the history as JSON.")
def versions(bundle: str, discard: str | None, as_json: bool) -> None:
    """List a bundle's versions and held candidates.

    The list says when and why each version went into service.
    """
    folder = find_bundle(bundle)
    if discard is not None:
        Versions(folder).discard(discard)
        click.echo(f"Version {discard} is deleted.", err=as_json)
    history = read_history(folder)
    click.echo(
        history.model_dump_json(indent=2, exclude={"pending"}) if as_json else listing(history, bundle)
    )


@click.command()
@click.argument("bundle")
@click.option(
    "--to",
    "version",
    metavar="VERSION",
    help="Bring back this version, from those that `caveat versions` lists.  [default: the previous version]",
)
def rollback(bundle: str, version: str | None) -> None:
    """Bring back the version that served before.

    The present version is kept too, so you can return to it with --to.
    """
    undone, restored = Versions(find_bundle(bundle)).roll_back(version)
    click.echo(
        f"{bundle} is version {restored} again, in place of {undone}. "
        "`caveat repair --watch` leaves it alone until it is replaced, or you run `caveat repair` yourself."
    )
