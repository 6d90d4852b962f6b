import pytest

from caveat.server import Settings
from caveat.server.workers import plan

GIB, MIB = 2**30, 2**20


@pytest.mark.parametrize(
    ("cores", "memory", "graphs", "asked", "expected"),
    [
        (16, 64 * GIB, 30 * MIB, {}, (16, 1)),
        (16, 64 * GIB, 30 * MIB, {"threads": 4}, (4, 4)),
        (16, 64 * GIB, 30 * MIB, {"workers": 3}, (3, 5)),
        (16, 3 * GIB, 30 * MIB, {}, (5, 3)),
        (16, GIB // 4, MIB, {}, (1, 16)),
        (1, 64 * GIB, MIB, {"workers": 2}, (2, 1)),
    ],
)
def test_workers_and_their_threads_fit_the_cores_and_the_memory(
    monkeypatch, cores, memory, graphs, asked, expected
):
    monkeypatch.setattr(plan, "usable_cores", lambda: cores)
    monkeypatch.setattr(plan, "usable_memory", lambda: memory)
    settings = Settings(**asked)
    workers = plan.worker_count(settings, graphs)
    assert (workers, plan.threads_of_a_worker(settings, workers)) == expected
