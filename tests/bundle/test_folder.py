import errno
import hashlib
import io
import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import caveat
from caveat.bundle import read_bundle, write_bundle
from tests import tiny


@pytest.fixture
def folder(bundles, tmp_path):
    return shutil.copytree(bundles / "classification", tmp_path / "copy")


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def replace_file(folder, name, content):
    """With its checksum, so that the checks behind that one are reached."""
    (folder / name).write_bytes(content)
    edit_manifest(
        folder, lambda manifest: manifest["files"].update({name: hashlib.sha256(content).hexdigest()})
    )


def test_the_name_is_the_folders_and_the_version_follows_the_content(bundles, folder, tmp_path):
    edit_manifest(folder, lambda manifest: None)
    original, copy = read_bundle(bundles / "classification"), read_bundle(folder)
    assert (copy.name, copy.version) == ("copy", original.version)
    assert write_bundle(copy, tmp_path / "again").version == original.version
    assert write_bundle(replace(copy, metrics={"accuracy": 1}), folder).version != original.version


@pytest.mark.parametrize("name", ["model.onnx", "calibration.npz", "metrics.json", "manifest.json"])
def test_a_half_copied_or_absent_file_is_named(folder, name):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(caveat.BundleError, match=f"{name} (does not match|is not valid JSON)"):
        caveat.load(folder)
    (folder / name).unlink()
    with pytest.raises(caveat.BundleError, match=f"cannot read {name}"):
        caveat.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format_version=99), "format_version 99 is newer"),
        (lambda m: m.pop("format_version"), "not a Caveat bundle"),
        (lambda m: m.update(task="poetry"), "task: Input should be"),
        (lambda m: m.update(labels=["a", "b", "a"]), '"a" appears 2 times'),
        (lambda m: m.update(labels=["a", "b", "c", "d"]), '"probabilities" has the shape'),
        (lambda m: m["input"]["features"].pop(), "does not run on the manifest's input"),
        (lambda m: m["input"].update(encoding="newer"), "encoding"),
        (lambda m: m["files"].pop("model.onnx"), "no SHA-256 for model.onnx"),
        (lambda m: m["defaults"].update(confidence=0.9999), "at most 0.995"),
        (lambda m: m["calibration"].update(examples=5), "number of examples"),
        (lambda m: m["tensors"].update(raw="logits"), 'no output "logits"'),
        (lambda m: m["files"].update({"../secret": ""}), "should match pattern"),
        (lambda m: m["defaults"].update(colour=1), '"colour": is not an option'),
        (lambda m: m["calibration"]["ood_parts"][1].update(source="gone"), 'no output "gone"'),
    ],
)
def test_each_defect_of_the_manifest_has_its_own_message(folder, change, message):
    edit_manifest(folder, change)
    with pytest.raises(caveat.BundleError, match=message):
        caveat.load(folder)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("probabilities", lambda a: a + 1, "between 0 and 1"),
        ("ood_scores", lambda a: a * np.nan, "finite numbers"),
        ("truths", lambda a: a + 1, "a label for each example"),
        ("segments", lambda a: a + 1, "a segment for each example"),
        ("groups", lambda a: a[1:], "does not suit the rest"),
        ("scores", lambda a: a[::-1], "must rise"),
        ("novelty", lambda a: a * np.nan, "finite numbers"),
        ("score_labels", lambda a: a + 1, "a label for each example"),
        ("references_2", lambda a: a[:1], "fewer than 3 points"),
        ("whitening_1", lambda a: a[:, 1:], "differ in width"),
        ("truths", lambda a: a.astype(object), "allow_pickle"),
    ],
)
def test_each_defect_of_the_arrays_has_its_own_message(folder, name, change, message):
    if name in ("scores", "novelty", "score_labels"):
        shutil.copytree(
            Path(__file__).parents[1] / "fixtures/format-1/classification", folder, dirs_exist_ok=True
        )
    with np.load(folder / "calibration.npz") as file:
        arrays = dict(file)
    np.savez(content := io.BytesIO(), **arrays | {name: change(arrays[name])})
    replace_file(folder, "calibration.npz", content.getvalue())
    with pytest.raises(caveat.BundleError, match=message):
        caveat.load(folder)


@pytest.mark.parametrize("name", ["model.onnx", "calibration.npz", "metrics.json"])
def test_a_file_of_another_format_is_named(folder, name):
    replace_file(folder, name, b"something else")
    with pytest.raises(caveat.BundleError, match=name):
        caveat.load(folder)


def test_further_files_are_checked_and_replaced_with_the_rest(folder):
    plain = read_bundle(folder)
    written = write_bundle(replace(plain, further_files={"tokenizer.json": b"{}"}), folder)
    assert written.further_files == {"tokenizer.json": b"{}"}
    (folder / "tokenizer.json").write_text("[]")
    with pytest.raises(caveat.BundleError, match=r"tokenizer\.json does not match"):
        caveat.load(folder)
    assert write_bundle(plain, folder).version == plain.version != written.version


def test_the_manifest_names_the_graphs_tensors(folder):
    before, model = caveat.load(folder).predict([tiny.ROW]), onnx.load(folder / "model.onnx")
    model.graph.input[0].name = model.graph.node[0].input[0] = "x"
    model.graph.output[0].name = model.graph.node[-1].output[0] = "logits"
    replace_file(folder, "model.onnx", model.SerializeToString())
    edit_manifest(folder, lambda manifest: manifest.update(tensors={"input": "x", "raw": "logits"}))
    assert caveat.load(folder).predict([tiny.ROW]) == before


def slots(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from slots(node[key])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


@pytest.mark.parametrize("name", tiny.NAMES)
@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10_000), st.floats(allow_nan=False, allow_infinity=False) | JSON)
def test_a_manifest_with_any_one_value_changed_is_refused_or_answers_finitely(
    bundles, tmp_path, name, at, value
):
    def change(manifest):
        places = list(slots(manifest))
        node, key = places[at % len(places)]
        node[key] = value

    folder = shutil.copytree(bundles / name, tmp_path / name, dirs_exist_ok=True)
    edit_manifest(folder, change)
    with suppress(caveat.BundleError, caveat.InputError):
        (result,) = caveat.load(folder, device="cpu", threads=1).predict(tiny.examples(name, 1).inputs)
        assert json.dumps(result.to_dict(), allow_nan=False)


def test_a_failed_write_leaves_the_old_bundle_whole(folder, monkeypatch):
    old, rename = read_bundle(folder), Path.rename

    def fail_to_publish(source, target):
        if source.name == "new":
            raise OSError(errno.ENOSPC, "no space left")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_to_publish)
    with pytest.raises(caveat.BundleError, match="no space"):
        write_bundle(replace(old, metrics={"new": 1}), folder)
    assert read_bundle(folder).version == old.version
    assert list(folder.parent.iterdir()) == [folder]


def test_a_folder_that_holds_anything_else_is_never_replaced(folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(caveat.BundleError, match=r"notes\.txt"):
        write_bundle(read_bundle(folder), folder)
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["cement", "~no-such-user/cement"])
def test_an_unknown_model_lists_the_shipped_ones(name):
    with pytest.raises(caveat.BundleError, match="concrete"):
        caveat.load(name)


def test_a_folder_of_bundles_is_refused_with_the_name_of_one(bundles):
    with pytest.raises(caveat.BundleError, match=r"folder of bundles: name one, such as .*classification$"):
        read_bundle(bundles)
