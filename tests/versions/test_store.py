"""The versions of a bundle: their history, the way back, and what a killed process leaves."""

import json
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from caveat.bundle import read_bundle, write_bundle
from caveat.bundle.folder import copy_bundle
from caveat.errors import CaveatError
from caveat.versions.history import Entry, read_history
from caveat.versions.store import MOST_KEPT, OvertakenError, Versions
from tests.record.loop import run

REPAIR = Entry(cause="repair", reason="broken: coverage")


@pytest.fixture
def folder(bundles, tmp_path):
    return shutil.copytree(bundles / "regression", tmp_path / "served" / "model")


def variant(folder, mark, repaired=True, **more):
    bundle = read_bundle(folder)
    origin = (bundle.manifest.calibration.repaired_from or bundle.version) if repaired else None
    calibration = bundle.manifest.calibration.model_copy(update={"repaired_from": origin})
    manifest = bundle.manifest.model_copy(update={"calibration": calibration})
    return replace(bundle, manifest=manifest, metrics={"mark": mark}, **more)


def repaired(folder, mark, **more):
    versions = Versions(folder)
    return versions.install(variant(folder, mark, **more), REPAIR, versions.update()).version


def back(folder, *words):
    run("rollback", folder, *words)
    return read_bundle(folder).version


def test_rollback_goes_to_the_version_that_served_before_however_that_came(folder):
    first, second, third = read_bundle(folder).version, repaired(folder, 1), repaired(folder, 2)
    assert [back(folder, "--to", first), back(folder), back(folder)] == [first, third, second]
    copied = write_bundle(variant(folder, 3, repaired=False), folder).version
    assert [back(folder), back(folder)] == [second, first]
    with pytest.raises(CaveatError, match="no earlier version"):
        back(folder)
    served = json.loads(run("versions", folder, "--json"))["served"]
    assert [(each["version"], each["cause"]) for each in served] == [
        (first, "copy"),
        *((each, "repair") for each in (second, third)),
        *((each, "rollback") for each in (first, third, second)),
        (copied, "copy"),
        *((each, "rollback") for each in (second, first)),
    ]
    assert [each["parent"] for each in served] == [None, *(each["version"] for each in served[:-1])]


def test_a_repair_that_began_before_a_rollback_cannot_overwrite_it(folder):
    versions = Versions(folder)
    seen, slow = versions.update(), variant(folder, 1)
    repaired(folder, 2)
    first = back(folder)
    with pytest.raises(OvertakenError):
        versions.install(slow, REPAIR, seen)
    assert read_bundle(folder).version == first


def test_a_damaged_bundle_is_rolled_back(folder):
    first = read_bundle(folder).version
    repaired(folder, 1)
    write_bundle(variant(folder, 2), folder)
    (folder / "model.onnx").write_bytes(b"half")
    assert back(folder, "--to", first) == first


def test_a_held_candidate_is_listed_until_it_is_discarded(folder):
    versions = Versions(folder)
    older, newer = (versions.hold(variant(folder, at), REPAIR, versions.update()).version for at in (1, 2))
    assert f"{newer} held" in run("versions", folder) and versions.kept(older) is None
    with pytest.raises(CaveatError, match="in service"):
        run("versions", folder, "--discard", read_bundle(folder).version)
    assert "held" not in run("versions", folder, "--discard", newer)
    assert versions.kept(newer) is None


def test_the_latest_repairs_and_every_trained_model_are_kept(folder):
    made = [read_bundle(folder).version, *(repaired(folder, at) for at in range(MOST_KEPT + 3))]
    assert [version for version in made if not Versions(folder).kept(version)] == made[1:3]
    assert [entry.version for entry in read_history(folder).served] == made


def test_the_folders_of_release_0_1_still_open(folder):
    """As it left them after three repairs and a rollback."""
    place, made = folder.with_name(".model.versions"), [read_bundle(folder).version]
    copy_bundle(folder, place / f"000001-{made[0]}-replaced")
    for at in (1, 2, 3):
        made.append(write_bundle(variant(folder, at), folder).version)
        copy_bundle(folder, folder.parents[1] / made[-1])
    copy_bundle(folder.parents[1] / made[1], place / f"000002-{made[1]}-replaced")
    copy_bundle(folder, place / f"000004-{made[3]}-undone-for-{made[2]}")
    copy_bundle(folder.parents[1] / made[2], folder)
    assert read_history(folder).rolled_back
    assert Versions(folder).original(read_bundle(folder)).version == made[0]
    assert [back(folder), back(folder), back(folder, "--to", made[3])] == [made[1], made[0], made[3]]


def test_a_damaged_history_says_what_to_do(folder):
    repaired(folder, 1)
    (Versions(folder).place / "history.json").write_text("{")
    with pytest.raises(CaveatError, match="Remove it"):
        back(folder)


@pytest.mark.parametrize("rolling_back", [False, True])
def test_a_kill_between_any_two_steps_leaves_a_whole_bundle_and_history(
    folder, tmp_path, monkeypatch, rolling_back
):
    """A kill runs no clean-up, so what it leaves is a copy of the disk at that moment."""
    before = [read_bundle(folder).version, repaired(folder, 1, further_files={"old.txt": b"old"})]
    numbers, moments = count(), []

    def copying_first(step):
        def stepped(*arguments, **options):
            moments.append(shutil.copytree(folder.parent, tmp_path / f"moment{next(numbers)}") / "model")
            return step(*arguments, **options)

        return stepped

    with monkeypatch.context() as patched:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patched.setattr(Path, name, copying_first(getattr(Path, name)))
        new = back(folder) if rolling_back else repaired(folder, 2, further_files={"new.txt": b"new"})
    assert {read_bundle(left).version for left in moments} == {before[-1], new}
    for left in moments:
        went_live = read_bundle(left).version == new
        served = read_history(left).served
        assert [entry.version for entry in served] == before + [new] * went_live
        assert served[-1].reason != "found in the folder"
        repaired(left, 3)
        assert back(left) == served[-1].version
        assert {file.name for file in left.iterdir()} == {"manifest.json", *read_bundle(left).manifest.files}
        assert sorted(each.name for each in left.parent.iterdir()) == [".model.versions", "model"]
