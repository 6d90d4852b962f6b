"""Truths that wait for a person, and a reviewer's own truths, through a real server."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from caveat.bundle.manifest import Target
from caveat.record.reading import audit_of, audited_truths, find_answers
from caveat.truths.doubts import KnownRange
from tests import tiny
from tests.server.harness import request_for, running, samples, total


class Desk:
    def __init__(self, service):
        self.http, self.record = service.client, service.service.recorder.record
        results = service.post(request_for("regression", 4, references=[0, 1, 2, 3])).json()
        self.ids, self.version = [result["id"] for result in results["results"]], results["version"]

    def send(self, *truths, **flags):
        labels = [{"reference": at, "truth": truth, **flags} for at, truth in enumerate(truths)]
        return self.http.post("/feedback", json={"labels": labels}).raise_for_status().json()

    def step(self, name, at=None, reviewer="ann", **body):
        body |= {"reviewer": reviewer} | ({} if at is None else {"id": self.ids[at]})
        return self.http.post(f"/review/{name}", json=body)

    def history(self, at):
        past = self.http.get(f"/answers/{self.ids[at]}").json()["history"]
        return [(each["truth"], each["state"]) for each in past]

    def fitting(self):
        found = [answer.truth for answer in find_answers(self.record, "regression", labelled=True)]
        assert sorted(found) == sorted(
            a.truth for a in audited_truths(self.record, "regression", self.version)
        )
        assert sum(audit_of(self.record, "regression", self.version).labelled.values()) == len(found)
        return found

    def waiting(self):
        queues = self.http.get("/review/waiting").json()["models"]["regression"]
        listed = self.http.get("/answers?doubtful=true").json()["answers"]
        assert queues["doubtful"] == len(listed) == audit_of(self.record, "regression", self.version).doubtful
        assert self.http.get("/models/regression/promises").json()["doubtful"] == len(listed)
        assert total(samples(self.http), "caveat_doubtful_truths") == len(listed)
        return queues["doubtful"], queues["audit"]


@pytest.fixture
def desk(bundles, location):
    with running(bundles / "regression", record=location, audit_share=1) as service:
        yield Desk(service)


def test_a_far_truth_fits_nothing_until_a_person_confirms_or_corrects_it(desk):
    for _ in range(2):
        assert desk.send(101, 99_000, -5000) == {"stored": 3, "unknown": [], "doubtful": [1, 2]}
    assert (desk.fitting(), desk.waiting(), desk.history(1)) == ([101], (2, 1), [(99_000, "doubtful")])
    items = desk.step("next", count=9).json()["items"]
    assert [(item["queue"], item["result"]) for item in items] == [("doubtful", None)] * 2 + [("audit", None)]
    assert items[0]["doubtful"]["truth"] == -5000 and '"price"' in items[0]["doubtful"]["reason"]
    assert desk.step("next", reviewer="bob").json()["items"] == []

    for _ in range(2):  # As after a lost reply.
        assert desk.step("label", 1, confirm=True).json()["truth"] == 99_000
        assert desk.step("label", 2, truth=95).json()["doubtful"] is None
    assert desk.step("label", 1, "bob", confirm=True).status_code == 409
    assert desk.history(2) == [(-5000, "replaced"), (95, "current")]
    assert (desk.fitting(), desk.waiting()) == ([101, 99_000, 95], (0, 1))
    assert desk.send(101, 99_000) == {"stored": 2, "unknown": []}

    assert desk.step("undo", 1).json()["items"][0]["doubtful"]["truth"] == 99_000
    assert (desk.fitting(), desk.waiting()) == ([101, 95], (1, 1))
    desk.send(101, 99)
    assert (desk.fitting(), desk.waiting()) == ([101, 99, 95], (0, 1))


def test_a_far_truth_does_not_displace_a_good_one(desk):
    desk.send(101, 102)
    assert desk.send(101_000, 102_000)["doubtful"] == [0, 1]
    assert (desk.fitting(), desk.waiting()) == ([101, 102], (2, 2))
    desk.send(101)
    assert desk.history(0) == [(101, "current"), (101_000, "replaced")]
    desk.step("label", 1, confirm=True)
    desk.step("undo", 1)
    assert (desk.fitting(), desk.waiting()) == ([101, 102], (1, 2))
    desk.send(101, 102_000, confirm=True)
    assert (desk.fitting(), desk.waiting()) == ([101, 102_000], (0, 2))


def test_the_review_asks_before_it_saves_a_far_truth(desk):
    reply = desk.step("label", 0, truth=14_500)
    assert (reply.status_code, reply.json()["detail"][0]["type"], desk.history(0)) == (422, "doubtful", [])
    assert desk.step("label", 0, confirm=True).status_code == 422
    assert desk.step("label", 0, truth=14_500, confirm=True).status_code == 200 and desk.fitting() == [14_500]


def test_feedback_replaces_a_reviewers_truth_only_when_it_says_so(desk):
    desk.step("label", 0, truth=100)
    for _ in range(2):
        assert desk.send(110) == {"stored": 1, "unknown": [], "conflicts": [0]}
    assert (desk.history(0), desk.waiting()) == ([(100, "current"), (110, "doubtful")], (1, 3))
    (item,) = desk.step("next", reviewer="bob").json()["items"]
    assert (item["truth"], item["doubtful"]["truth"]) == (100, 110)
    desk.step("label", 0, "bob", truth=100)
    assert (desk.send(110)["conflicts"], desk.waiting(), desk.fitting()) == ([0], (0, 3), [100])
    assert "conflicts" not in desk.send(110, replace=True) and desk.fitting() == [110]


def test_a_reviewer_lists_what_they_labelled_and_changes_any_one(desk):
    def listed(**query):
        page = desk.http.get("/review/labelled", params={"reviewer": "ann", "limit": 2, **query}).json()
        assert all(item["input"] and item["result"] for item in page["items"])
        return [item["truth"] for item in page["items"]] + (
            listed(before=page["next"]) if page["next"] else []
        )

    for at in range(4):
        desk.step("label", at, "bob" if at == 2 else "ann", truth=100 + at)
    assert listed() == [103, 101, 100]
    desk.step("label", 0, truth=90)
    assert (listed(), desk.fitting()) == ([90, 103, 101], [90, 101, 102, 103])
    for _ in range(2):
        undo = {"json": {"id": desk.ids[0], "reviewer": "ann"}, "headers": {"Idempotency-Key": "k"}}
        assert desk.http.post("/review/undo", **undo).status_code == 200
    assert listed() == [103, 101, 100]


def test_each_truth_keeps_the_name_of_its_key(bundles, tmp_path):
    (tmp_path / "keys").write_text("lab label the-key-of-the-lab\nroot admin the-key-of-the-admin\n")
    with running(bundles / "regression", record=str(tmp_path), keys_file=tmp_path / "keys") as service:
        service.client.headers["Authorization"] = "Bearer the-key-of-the-admin"
        desk = Desk(service)
        desk.step("label", 0, "anyone", truth=100)
        service.client.headers["Authorization"] = "Bearer the-key-of-the-lab"
        desk.send(110, replace=True)
        history = desk.http.get(f"/answers/{desk.ids[0]}").json()["history"]
    assert [past["reviewer"] for past in history] == ["root", "lab"]


def test_every_task_with_numbers_doubts_another_unit_and_not_a_shift(served):
    room = np.float32(tiny.examples("depth", 1).truths[0])
    for name, shifted, far in [
        ("depth", room * 3, room * 1000),
        ("multi_regression", {"price": 200, "weight": -5}, {"price": 100, "weight": 5000}),
    ]:
        results = served.caveat.predict(name, tiny.examples(name, 2).inputs)
        labels = [{"id": r.id, "truth": truth} for r, truth in zip(results, (shifted, far), strict=True)]
        assert served.caveat.feedback(name, labels) == {"stored": 2, "unknown": [], "doubtful": [1]}
        (item,) = served.client.post("/review/next", json={"model": name, "reviewer": "a"}).json()["items"]
        served.client.post("/review/label", json={"id": item["id"], "reviewer": "a", "confirm": True})
        (kept,) = find_answers(served.service.recorder.record, name, labelled=True, after=results[0].id)
        assert np.array_equal(kept.truth, far)


@pytest.mark.parametrize(
    ("draw", "ordinary", "far"),
    [
        (lambda r, n: r.lognormal(8, 1, n), lambda y: np.r_[y, y * 2, y / 2], [0, -1, 3, 1e7]),
        (lambda r, n: r.lognormal(5, 1, n) * (r.random(n) > 0.2), lambda y: np.r_[y, y / 9], [-999, 1e6]),
        (lambda r, n: r.normal(20, 4, n), lambda y: np.r_[y, y - 30, y * 1.8 + 32], [293, -999]),
    ],
    ids=["prices", "costs with zeros", "temperatures"],
)
def test_large_real_shifts_pass_and_absurd_values_do_not(draw, ordinary, far):
    random = np.random.default_rng(0)
    train = draw(random, 2000)
    known = KnownRange.of(Target(name="y", mean=train.mean(), scale=train.std()), draw(random, 300))
    assert np.mean([bool(known.doubt(value)) for value in ordinary(draw(random, 3000))]) < 0.002
    assert all(map(known.doubt, far))


def test_the_scores_of_a_format_1_bundle_are_not_taken_for_its_truths(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[1] / "fixtures/format-1/regression", tmp_path / "regression"
    )
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["targets"][0]["mean"] = 0
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with running(folder, record=str(tmp_path / "record")) as service:
        assert Desk(service).send(-12, 0, 12, 5000)["doubtful"] == [3]
