"""Models that change while the service runs."""

import errno
import shutil
import threading
import weakref
from pathlib import Path

import pytest

import caveat
from caveat.engine.predictor import Predictor
from caveat.server import Settings, create_app
from caveat.server.models.folders import Folders
from tests import tiny
from tests.server.harness import eventually, request_for, running, samples, total


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    for seed in range(3):
        tiny.build("regression", folder / str(seed), seed)
    return [(folder / str(seed), caveat.load(folder / str(seed))) for seed in range(3)]


def copy(source, target):
    """In place, file by file, as `cp -r` does it."""
    shutil.copytree(source, target, dirs_exist_ok=True)


def version_of(service, name="price"):
    return service.client.get(f"/models/{name}").json().get("version")


def test_twenty_swaps_under_load_fail_no_request_and_each_answer_is_its_versions(tmp_path, versions):
    expected = {model.version: model.predict([tiny.ROW])[0].prediction for _, model in versions}
    assert len({round(value, 2) for value in expected.values()}) == 3
    done = threading.Event()

    def load(rows):
        responses = []
        while not done.wait(0.005):
            responses.append(service.post({"model": "price", "inputs": [tiny.ROW] * rows}))
        return responses

    copy(versions[0][0], tmp_path / "price")
    with running(tmp_path, poll_seconds=0.02) as service:
        clients = [service.pool.submit(load, rows) for rows in (1, 1, 3, 20, 1000)]
        try:
            for swap in range(1, 21):
                source, model = versions[swap % 3]
                copy(source, tmp_path / "price")
                eventually(lambda: version_of(service) == model.version)  # noqa: B023
        finally:
            done.set()
        responses = [response for client in clients for response in client.result()]
    assert {response.status_code for response in responses} == {200}
    answers = [response.json() for response in responses]
    assert {answer["version"] for answer in answers} == set(expected)
    for answer in answers:
        assert answer["results"][-1]["prediction"] == pytest.approx(expected[answer["version"]], rel=1e-5)


def test_a_replaced_model_finishes_its_queue_and_is_then_freed(tmp_path, versions):
    (old_folder, old), (new_folder, new), _ = versions
    copy(old_folder, tmp_path / "regression")
    with running(tmp_path, poll_seconds=0.02) as service:
        retired = weakref.ref(service.models["regression"].predictor.bundle)
        gate, first = service.block("regression")
        (queued,) = service.enqueue(request_for("regression"))
        copy(new_folder, tmp_path / "regression")
        eventually(lambda: version_of(service, "regression") == new.version)
        assert service.post(request_for("regression")).json()["version"] == new.version
        gate.open.set()
        assert first.result().json()["version"] == queued.result().json()["version"] == old.version
        assert {sample.labels.get("version") for sample in samples(service.client)} == {None, new.version}
        # By reference counts alone: the collector never visits what the process loaded at its start.
        del gate._answer, gate, service.gates[0]
        eventually(lambda: retired() is None)


def test_a_half_copied_bundle_is_logged_and_counted_while_the_old_one_serves(tmp_path, versions, caplog):
    (old_folder, old), (new_folder, new), _ = versions
    copy(old_folder, tmp_path / "price")
    with running(tmp_path, poll_seconds=0.02) as service:
        shutil.copy(new_folder / "manifest.json", tmp_path / "price")
        eventually(lambda: total(samples(service.client), "caveat_broken_bundles") == 1)
        assert total(samples(service.client), "caveat_bundle_load_failures_total") >= 1
        assert "bundle skipped" in caplog.text
        assert service.post({"inputs": [tiny.ROW]}).json()["version"] == old.version
        copy(new_folder, tmp_path / "price")
        eventually(lambda: version_of(service) == new.version)
        assert total(samples(service.client), "caveat_broken_bundles") == 0


def test_a_bundle_is_served_when_added_and_leaves_no_series_when_removed(tmp_path, versions):
    copy(versions[0][0], tmp_path / "first")
    with running(tmp_path, poll_seconds=0.02) as service:
        copy(versions[1][0], tmp_path / "second")
        eventually(lambda: version_of(service, "second"))
        shutil.rmtree(tmp_path / "first")
        eventually(lambda: not version_of(service, "first"))
        assert {sample.labels.get("model") for sample in samples(service.client)} == {None, "", "second"}
        shutil.rmtree(tmp_path / "second")
        eventually(lambda: service.client.get("/health/ready").status_code == 503)
        assert service.client.get("/health/live").status_code == 200


def watch(*paths):
    folders = Folders(paths, lambda bundle: Predictor(bundle, "cpu", 1).network.runtime.placement)

    def look():
        changes = folders.look()
        loaded = {bundle.name: bundle.version for bundle, _ in changes.loaded}
        return loaded, changes.removed, [str(failure) for failure in changes.failures]

    return look


QUIET = ({}, [], [])


def test_only_bundles_are_loaded_and_a_bad_one_is_reported_once(tmp_path, versions):
    folder, model = versions[0]
    for name in ["good", "bad", ".staging"]:
        copy(folder, tmp_path / name)
    (tmp_path / "bad" / "model.onnx").write_bytes(b"half")
    (tmp_path / "lost+found").mkdir()
    (tmp_path / "notes.txt").touch()
    look = watch(tmp_path, tmp_path / "good")
    loaded, _, (failure,) = look()
    assert loaded == {"good": model.version}
    assert "bad: model.onnx does not match" in failure
    assert look() == QUIET


def test_a_bundle_that_may_not_be_read_is_reported_and_stays_in_service(tmp_path, versions, monkeypatch):
    def closed(original):
        """As chmod 000 on each sub-folder, which would not stop root."""

        def call(path, *args, **options):
            if path.parent.parent == tmp_path:
                raise PermissionError(errno.EACCES, "Permission denied")
            return original(path, *args, **options)

        return call

    copy(versions[0][0], tmp_path / "price")
    (tmp_path / "lost+found").mkdir()
    look = watch(tmp_path)
    look()
    for method in ("stat", "read_bytes"):
        monkeypatch.setattr(Path, method, closed(getattr(Path, method)))
    assert look() == ({}, [], [f"{tmp_path / 'price'}: cannot read manifest.json: Permission denied"])
    assert [look() for _ in range(5)] == [QUIET] * 5


def test_a_folder_that_cannot_be_listed_for_a_while_keeps_its_models(tmp_path, versions, monkeypatch, caplog):
    def out_of_files(path):
        raise OSError(errno.EMFILE, "Too many open files")

    copy(versions[0][0], tmp_path / "price")
    with running(tmp_path, poll_seconds=0.01) as service:
        with monkeypatch.context() as patch:
            patch.setattr(Path, "iterdir", out_of_files)
            eventually(lambda: caplog.text.count("watching the served folders failed") > 5)
            assert version_of(service) == versions[0][1].version
        copy(versions[1][0], tmp_path / "price")
        eventually(lambda: version_of(service) == versions[1][1].version)


def test_a_bundle_that_failed_for_a_passing_reason_is_tried_again(tmp_path, versions, monkeypatch):
    def out_of_memory(folder):
        raise MemoryError

    copy(versions[0][0], tmp_path / "price")
    look = watch(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("caveat.server.models.folders.read_bundle", out_of_memory)
        assert "MemoryError" in look()[2][0]
    assert [look() for _ in range(59)] == [QUIET] * 58 + [({"price": versions[0][1].version}, [], [])]


def test_deleting_a_bundle_and_copying_another_in_leaves_no_gap(tmp_path, versions):
    copy(versions[0][0], tmp_path / "price")
    look = watch(tmp_path)
    look()
    shutil.rmtree(tmp_path / "price")
    assert look() == look() == QUIET
    copy(versions[1][0], tmp_path / "price")
    assert look() == ({"price": versions[1][1].version}, [], [])
    copy(versions[1][0], tmp_path / "price")
    assert look() == QUIET


def test_a_link_that_is_pointed_elsewhere_is_a_swap(tmp_path, versions):
    link = tmp_path / "price"
    link.symlink_to(versions[0][0])
    look = watch(link)
    look()
    link.unlink()
    link.symlink_to(versions[1][0])
    assert look() == ({"price": versions[1][1].version}, [], [])


def test_of_two_bundles_with_one_name_the_first_serves_until_it_goes(tmp_path, versions):
    copy(versions[0][0], tmp_path / "a" / "price")
    copy(versions[1][0], tmp_path / "b" / "price")
    look = watch(tmp_path / "a", tmp_path / "b")
    loaded, _, (failure,) = look()
    assert loaded == {"price": versions[0][1].version}
    assert 'the name "price" is taken' in failure
    shutil.rmtree(tmp_path / "a" / "price")
    assert look() == ({"price": versions[1][1].version}, [], [])
    assert look() == look() == look() == QUIET


def test_with_no_good_bundle_the_service_does_not_start(tmp_path, versions):
    with pytest.raises(caveat.BundleError, match="found no bundle in"):
        create_app(Settings(paths=[tmp_path]))
    with pytest.raises(caveat.BundleError, match="neither a bundle's folder nor a shipped model"):
        create_app(Settings(paths=[versions[0][0], tmp_path / "misspelt"]))
    copy(versions[0][0], tmp_path / "price")
    (tmp_path / "price" / "calibration.npz").unlink()
    with pytest.raises(caveat.BundleError, match=r"price: cannot read calibration\.npz"):
        create_app(Settings(paths=[tmp_path]))
