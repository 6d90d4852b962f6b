"""A judge by every way in: HTTP, V2, the clients, the files and the record."""

import asyncio
import csv
import shutil

import httpx
import pytest

import caveat
from caveat.bundle import read_bundle
from caveat.inputs.answers import is_right
from tests import judges
from tests.answers import assert_same_answers
from tests.server.harness import eventually, running


@pytest.fixture
def service(judge, tmp_path):
    shutil.copytree(judge[0], tmp_path / "models/router")
    with (
        running(tmp_path / "models", record=str(tmp_path / "record"), audit_share=1.0) as found,
        caveat.Client(found.url) as found.caveat,
    ):
        yield found


def answered_and_graded(service, rows, **options):
    """Every other truth only says whether the answer was right."""
    results = service.caveat.predict("router", rows, **options)
    labels = [
        {"id": result.id}
        | ({"truth": row["truth"]} if at % 2 else {"right": is_right(row["answer"], row["truth"])})
        for at, (row, result) in enumerate(zip(rows, results, strict=True))
    ]
    assert service.caveat.feedback("router", labels)["stored"] == len(rows)
    return results


def test_every_way_in_gives_the_same_results(judge, service, command, tmp_path):
    rows = judges.log(12, seed=3)
    local = caveat.load(judge[0]).predict(rows)
    chances = pytest.approx([result.probability_right for result in local], abs=1e-3)

    async def ask():
        async with caveat.AsyncClient(service.url) as client:
            return await client.predict("router", rows)

    for remote in (service.caveat.predict("router", rows), asyncio.run(ask())):
        for one, other in zip(remote, local, strict=True):
            found = {name: value for name, value in one.to_dict().items() if name not in ("id", "audit")}
            assert_same_answers(found, other.to_dict(), 1e-3)

    tensors = [
        {"name": name, "datatype": "BYTES", "shape": [len(rows)], "data": [row[name] for row in rows]}
        for name in judges.COLUMNS[:-1]
    ]
    found = httpx.post(f"{service.url}/v2/models/router/infer", json={"inputs": tensors}).json()
    outputs = {output["name"]: output["data"] for output in found["outputs"]}
    assert outputs["probability_right"] == chances and outputs["prediction"] == [r.prediction for r in local]
    assert "truncated" in outputs

    log = judges.write(tmp_path / "rows.csv", rows)
    for source in ([judge[0]], ["router", "--url", service.url]):
        command("predict", *source, log, "--out", tmp_path / "scored.csv")
        with (tmp_path / "scored.csv").open(encoding="utf-8-sig") as file:
            assert [float(row["probability_right"]) for row in csv.DictReader(file)] == chances


def test_its_description_and_its_example_work(service):
    described = service.caveat.model("router")
    assert (described["task"], described["options"]["max_error"]["default"]) == ("judge", 0.1)
    response = httpx.post(f"{service.url}/predict", json=described["example"]).json()
    assert response["results"][0]["verdict"] == "accept" and response["max_error"] == 0.1
    assert "JudgeResponse" in httpx.get(f"{service.url}/openapi.json").text


def test_the_audit_holds_and_the_export_trains_the_next_judge(judge, service, command, tmp_path):
    rows = judges.log(400, seed=4)
    results = answered_and_graded(service, rows)
    wrong = [
        not is_right(r.prediction, row["truth"])
        for r, row in zip(results, rows, strict=True)
        if r.verdict == "accept"
    ]
    promises = eventually(
        lambda: (p := service.caveat.promises("router"))["accepted_error"]["examples"] >= len(wrong) - 5 and p
    )
    assert promises["accepted_error"]["observed"] == pytest.approx(sum(wrong) / len(wrong), abs=0.005)
    assert promises["accepted_error"]["status"] != "broken" and not promises["coverage"]["examples"]

    assert "accepted-error promise holds" in command("evaluate", judge[0], "--record", "record")
    command("export", "router", "--record", "record", "--out", "labelled.csv")
    encoder = judge[0].with_name("encoder")
    said = command(
        "train", "judge", "labelled.csv", "--from", judge[0], "--backbone", encoder, "--out", "next"
    )
    right = sum(is_right(row["answer"], row["truth"]) for row in rows) / len(rows)
    assert f"{right:.1%} of the answers are right" in said
    assert read_bundle(tmp_path / "next").manifest.labels == read_bundle(judge[0]).manifest.labels


def test_a_sheet_gives_truths_and_grades(service, command, tmp_path):
    results = service.caveat.predict("router", judges.log(3, seed=5))
    truths = [("LOGIN", ""), ("", "wrong"), ("a new team", "")]
    judges.write(
        tmp_path / "truths.csv",
        [
            {"id": r.id, "truth": truth, "right": right}
            for r, (truth, right) in zip(results, truths, strict=True)
        ],
    )
    command("feedback", "truths.csv", "--model", "router", "--url", service.url)
    stored = [httpx.get(f"{service.url}/answers/{result.id}").json()["truth"] for result in results]
    assert stored == ["login", {"right": False}, "a new team"]
    for label in (
        {"truth": True},
        {"truth": ["login"]},
        {"truth": " "},
        {"right": "no"},
        {"right": True, "foreign": True},
    ):
        with pytest.raises(caveat.InputError):
            service.caveat.feedback("router", [{"id": results[0].id} | label])


def test_evaluate_reports_and_calibrate_follows_a_worse_llm(judge, command, tmp_path):
    worse = judges.write(tmp_path / "worse.csv", judges.log(900, seed=6, skill=0.5))
    said = " ".join(
        command("evaluate", judge[0], worse, "--max-error", 0.2, "--report", "report.html").split()
    )
    assert "accepted-error promise does not hold" in said
    assert "by stated confidence" in (tmp_path / "report.html").read_text()
    assert "coverage" not in command("calibrate", judge[0], worse, "--out", "again")
    later = judges.write(tmp_path / "later.csv", judges.log(900, seed=7, skill=0.5))
    said = " ".join(command("evaluate", "again", later, "--max-error", 0.2).split())
    assert "accepted-error promise holds" in said
    assert "Neither is clearly better" in command("compare", judge[0], "again", later)


def test_grades_that_do_not_name_the_label_cannot_show_that_its_limit_holds(service):
    rows = judges.log(400, seed=8)
    results = service.caveat.predict("router", rows, max_missed={"login": 0.1})

    def missed_once_graded(wrong):
        grades = [
            {"id": result.id, "right": result.verdict != "accept" or at % 2 == 0 or not wrong}
            for at, result in enumerate(results)
        ]
        service.caveat.feedback("router", grades)
        missed = service.caveat.promises("router")["missed"]
        return [(each["status"], each["observed"]) for each in (missed, *missed["parts"])]

    assert missed_once_graded(wrong=False) == [("holds", 0)] * 2
    assert missed_once_graded(wrong=True) == [("unknown", 0)] * 2


def test_a_reviewers_grade_is_stored_with_confirm_too(service):
    (result,) = service.caveat.predict("router", judges.log(1))
    for right in (True, False):
        grade = {"id": result.id, "reviewer": "ann", "right": right, "confirm": True}
        assert service.client.post("/review/label", json=grade).json()["truth"] == {"right": right}
