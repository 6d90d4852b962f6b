import os

import pytest

from caveat.engine.machine import usable_cores, usable_memory


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_threads_keep_within_a_containers_quota(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert usable_cores(tmp_path) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 4096),
        ({"memory.max": "max\n"}, 4096),
        ({"memory.max": "1000\n"}, 1000),
        ({"memory/memory.limit_in_bytes": "2000\n"}, 2000),
        ({"memory/memory.limit_in_bytes": "9223372036854771712\n"}, 4096),
    ],
)
def test_memory_keeps_within_a_containers_limit(tmp_path, files, expected):
    (tmp_path / "memory").mkdir()
    for name, content in (files | {"meminfo": "MemTotal: 9 kB\nMemAvailable:    4 kB\n"}).items():
        (tmp_path / name).write_text(content)
    assert usable_memory(tmp_path, tmp_path / "meminfo") == expected
