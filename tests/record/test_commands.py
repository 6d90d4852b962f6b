"""`caveat feedback`, `export` and `erase`, and what `train` makes of an export."""

import csv
import shutil

import numpy as np
import openpyxl
import pytest
from PIL import Image

import caveat
from caveat.datasets.depth import read_depth
from caveat.datasets.image_sources import list_images
from caveat.files import Reading, Table
from caveat.files.images import folder_for_label, label_of_folder
from caveat.record.files.sheet import TruthSheet
from tests import tiny


def write(path, *rows, **form):
    with path.open("w", newline="") as file:
        csv.writer(file, **form).writerows(rows)
    return path


def truths(service, name):
    found = service.client.get("/answers", params={"model": name}).json()["answers"]
    return ["foreign" if answer["foreign"] else answer["truth"] for answer in reversed(found)]


def test_truths_come_from_a_spreadsheet_as_people_save_it(served, command, tmp_path):
    ids = [
        r.id for r in served.caveat.predict("regression", [tiny.ROW] * 4, references=[1001, 1002, "x", None])
    ]
    rows = [["ID", "Reference", "Truth", "Foreign"], ["", "1001", "1.234,5", ""], [ids[1], "", "7,25", "no"]]
    rows += [[ids[2], "", "n/a", ""], [ids[3], "", "", "yes"], ["", "gone", "1,5", ""]]
    flags = ["--model=regression", f"--url={served.url}"]
    printed = command("feedback", write(tmp_path / "a.csv", *rows, delimiter=";"), *flags)
    assert "Stored 3" in printed and "1 row(s) with no truth" in printed and "record: row 6" in printed
    assert "1 row(s) are doubtful" in printed and "known: row 2." in printed and "of which 1 need" in printed
    assert truths(served, "regression")[0] is None
    assert "doubtful" not in command("feedback", "a.csv", *flags, "--confirm")
    assert truths(served, "regression") == [1234.5, 7.25, None, "foreign"]

    book = openpyxl.Workbook()
    for row in (["Lab results"], [], ["Order no", "price"], [1002, 8]):
        book.active.append(row)
    book.save(tmp_path / "b.xlsx")
    assert "name yours with --reference" in command("feedback", "b.xlsx", *flags, status=1)
    command("feedback", "b.xlsx", *flags, "--reference", "order no")
    assert truths(served, "regression")[1] == 8


def test_a_data_frames_references_find_their_answers_and_what_is_skipped_is_said(served, command, tmp_path):
    served.caveat.predict("classification", [tiny.ROW] * 4, references=[1001, "2.0", 2, 3])
    head = ["reference", "truth"]
    rows = [head, ["1001.0", "low"], ["2.0", "high"], ["3.0", "pending"], ["9.0", "low"], head]
    flags = ["--model=classification", f"--url={served.url}", "--missing=pending"]
    printed = command("feedback", write(tmp_path / "a.csv", *rows), *flags)
    assert truths(served, "classification") == ["low", "high", None, None]
    assert "Stored 2" in printed and "record: row 5" in printed and "row 6: a copy of the header" in printed


def test_a_feature_named_foreign_marks_no_input_and_a_missing_target_is_named(tmp_path):
    model = {"task": "multi_regression", "labels": [], "targets": [{"name": "price"}, {"name": "weight"}]}
    model["input"] = {"features": [{"name": "Foreign"}]}
    file = write(tmp_path / "a.csv", ["reference", "foreign", "price"], ["a", "yes", 3], ["b", "yes", ""])
    sheet = TruthSheet(file, model, Reading(), None, None, 1000)
    assert list(sheet.labels()) == [(2, {"reference": "a", "truth": {"price": 3}})]
    assert 'no column "weight"' in sheet.notes()[-1]
    with pytest.raises(caveat.CaveatError, match="leave out --truth"):
        TruthSheet(file, model, Reading(), None, "price", 1000)


def test_one_bad_row_is_named_and_nothing_is_sent(served, command, tmp_path):
    served.caveat.predict("classification", [tiny.ROW] * 2, references=["a", "b"])
    for rows, words in [
        ([["reference", "truth"], ["a", "LOW"], ["b", "lwo"]], 'row 3, column "truth": "lwo" is not a label'),
        ([["reference", "truth"], ["a", "low"], ["", "low"]], "row 3: has a truth, but no id or reference"),
        ([["id", "truth"], ["a", "low"]], "pass --reference id"),
        ([["reference", "label"], ["a", "low"]], "name yours with --truth"),
        ([["reference", "truth"], ["c", "low"]], "1 row(s) match no answer"),
    ]:
        file = write(tmp_path / "a.csv", *rows)
        assert words in command("feedback", file, "--model=classification", f"--url={served.url}", status=1)
    assert truths(served, "classification") == [None, None]


def test_a_scored_file_carries_ids_and_goes_back_as_feedback(served, command, tmp_path):
    write(tmp_path / "in.csv", ["id", *tiny.ROW, "price", "weight"], [7, *tiny.ROW.values(), 101.5, ""])
    command("predict", "multi_regression", "in.csv", "--out=scored.csv", f"--url={served.url}")
    assert {"input_id", "id", "audit"} <= {*Table(tmp_path / "scored.csv", []).columns}
    command("feedback", "scored.csv", "--model=multi_regression", f"--url={served.url}")
    assert truths(served, "multi_regression") == [{"price": 101.5, "weight": None}]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rows_are_exported_with_the_models_columns_and_foreign_ones_apart(served, command, tmp_path, suffix):
    rows = [
        tiny.ROW | {"x": "15%", "y": None, "colour": " RED", "wet": "no"},
        tiny.ROW | {"colour": "=1+1"},
        tiny.ROW,
    ]
    first, second, _ = served.caveat.predict("classification", rows)
    flags = ["classification", "--record=record", f"--out=out.{suffix}"]
    served.client.get("/answers?model=classification")
    assert "found no labelled input" in command("export", *flags, status=1)
    served.caveat.feedback(
        "classification", [{"id": first.id, "truth": "high"}, {"id": second.id, "foreign": True}]
    )
    assert ("apostrophe" in command("export", *flags, "--since=1h")) == (suffix == "csv")
    labelled, foreign = (
        Table(tmp_path / f"{name}.{suffix}", [], Reading()) for name in ("out", "out-foreign")
    )
    assert (labelled.columns, foreign.columns) == ([*tiny.ROW, "label"], [*tiny.ROW])
    expected = {"csv": ["0.15", "", "red", "false"], "parquet": [0.15, None, "red", False]}[suffix]
    assert [list(row.cells) for row in labelled.rows()] == [[*expected, "2024-06-01", "high"]]
    assert next(foreign.rows()).cells[2] == ("'=1+1" if suffix == "csv" else "=1+1")
    assert "found no labelled input" in command("export", *flags, "--since=2999-01-01", status=1)
    assert "it has: classification" in command("export", "other", *flags[1:], status=1)


def test_images_and_depth_maps_are_exported_as_train_reads_them(served, command, tmp_path):
    shapes, rooms = tiny.examples("shapes", 6), tiny.examples("depth", 2)
    results = served.caveat.predict("shapes", shapes.inputs)
    labels = [{"id": result.id, "truth": truth} for result, truth in zip(results, shapes.truths, strict=True)]
    served.caveat.feedback("shapes", [*labels[:5], {"id": results[5].id, "foreign": True}])
    command("export", "shapes", "--record=record", "--out=shapes")
    found = list_images(tmp_path / "shapes", labelled=True)
    pairs = sorted(zip(found.inputs, found.truths, strict=True), key=lambda pair: pair[0].name)
    assert [truth for _, truth in pairs] == list(shapes.truths[:5])
    assert np.array_equal(Image.open(pairs[0][0]), np.squeeze(shapes.inputs[0]))
    assert len(list_images(tmp_path / "shapes-foreign", labelled=False).inputs) == 1
    assert "not an empty folder" in command("export", "shapes", "--record=record", "--out=shapes", status=1)

    served.caveat.predict("depth", rooms.inputs, references=["near", "far"])
    maps = [np.float32(rooms.truths[0]), np.float32(rooms.truths[1]) * 100]
    (tmp_path / "lidar").mkdir()
    for name, depth in zip(["near", "far"], maps, strict=True):
        Image.fromarray(depth).save(tmp_path / f"lidar/{name}.tiff")
    sheet = write(
        tmp_path / "lidar/a.csv", ["reference", "truth"], ["near", "near.tiff"], ["far", "far.tiff"]
    )
    command("feedback", sheet, "--model=depth", f"--url={served.url}", "--depth-scale=1", "--confirm")
    shutil.rmtree(tmp_path / "lidar")
    command("export", "depth", "--record=record", "--out=rooms")
    np.testing.assert_allclose(list(read_depth(tmp_path / "rooms").truths), maps, atol=6e-4)


def test_exported_foreign_images_teach_a_new_model_to_reject_their_like(served, command, tmp_path):
    shapes = tiny.examples("shapes", 120)
    images = np.stack([np.squeeze(image) for image in shapes.inputs])
    np.savez(tmp_path / "shapes.npz", images=images, labels=list(shapes.truths))
    negatives = list(255 - images[:30])
    results = served.caveat.predict("shapes", negatives[:20])
    served.caveat.feedback("shapes", [{"id": result.id, "foreign": True} for result in results])
    command("export", "shapes", "--record=record", "--out=more")
    flags = ["--outliers=more-foreign", "--method=enn", "--epochs=8", "--out=model"]
    assert "read 20 outliers" in command("train", "images", "shapes.npz", *flags)
    model = caveat.load(tmp_path / "model")
    strange, familiar = ([r.vacuity for r in model.predict(list(some))] for some in (negatives[20:], images))
    assert min(strange) > 0.5 > np.median(familiar)


@pytest.mark.parametrize(
    "label", ["T-shirt/top", "..", ".hidden", "a\\b:c", "50%2F", "100% wool", "end.", "Thumbs.db"]
)
def test_any_label_has_a_folder_of_its_own_that_reads_back(label, tmp_path):
    (folder := tmp_path / folder_for_label(label)).mkdir()
    (folder / "a.png").touch()
    assert folder.parent == tmp_path and label_of_folder(folder.name) == label
    assert list_images(tmp_path, labelled=True).truths == [label]


def test_a_sheet_gives_new_labels_and_replaces_a_reviewers_only_when_told_to(served, command, tmp_path):
    first, _ = served.caveat.predict("classification", [tiny.ROW] * 2, references=[1, 2])
    served.client.post("/review/label", json={"id": first.id, "reviewer": "ann", "truth": "low"})
    sheet = write(tmp_path / "a.csv", ["reference", "truth"], [1, "HIGH"], [2, " charge  back"])
    words = ["feedback", sheet, "--model=classification", f"--url={served.url}"]
    assert "--new-labels" in command(*words, status=1)
    assert "a reviewer's truth, which stands: row 2" in command(*words, "--new-labels")
    assert truths(served, "classification") == ["low", "charge back"]
    command(*words, "--new-labels", "--replace")
    assert truths(served, "classification") == ["high", "charge back"]


def test_erasing_reaches_an_answer_that_is_still_in_the_buffer(served, command):
    served.caveat.predict("regression", [tiny.ROW] * 3, references=["ann", "bob", "ann"])
    assert command("erase", "ann", "--record=record") == "ann: erased 2 answer(s)\n"
    assert [a["reference"] for a in served.client.get("/answers?model=regression").json()["answers"]] == [
        "bob"
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["erase", "a", "--record=nowhere"], "there is no record in nowhere"),
        (["erase", "a", "--record=mysql://u:secret@127.0.0.1/x"], "a record is a folder, or postgresql://"),
        (["erase", "a", "--record=damaged"], "file is not a database"),
        (["export", "a", "--record=x", "--out=y", "--since=soon"], "a span such as 7d"),
        (["serve", "--audit-share=0.5"], "needs --record"),
        (["serve", "--record=x", "--keep-inputs=lots"], "CAVEAT_KEEP_INPUTS"),
    ],
)
def test_a_mistake_is_one_line(command, tmp_path, words, message):
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/record.sqlite").write_text("not a database " * 100)
    printed = command(*words, status=2 if "needs" in message or "span" in message else 1)
    assert message in printed and printed.count("\n") == 1 and "secret" not in printed
