from collections import Counter
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caveat import CaveatError
from caveat.bundle.manifest import Defaults, Origin
from caveat.datasets.splits import split
from caveat.job import Job

JOB = Job(Path("model"))


def labelled(**counts):
    return np.repeat(list(counts), list(counts.values()))


@given(st.integers(57, 3000), st.integers(1, 4), st.integers(1, 40), st.integers(0, 99))
def test_the_parts_share_out_every_example_and_no_group(count, group_size, classes, seed):
    groups, labels = np.arange(count) // group_size, (np.arange(count) % classes).astype(str)
    parts = astuple(split(count, Job(Path("model"), Origin(seed=seed)), labels, groups))
    assert sorted(np.concatenate(parts)) == list(range(count))
    assert sum(len(set(groups[part])) for part in parts) == groups[-1] + 1
    assert all(len(part) for part in parts)
    assert len(parts[2]) >= 19


def test_classes_keep_their_shares_and_a_rare_one_gets_enough_to_calibrate(capsys):
    labels = labelled(common=2000, other=970, rare=30)
    parts = split(3000, JOB, labels)
    calibrating = Counter(labels[parts.calibration])
    assert calibrating["rare"] == 9
    assert calibrating["common"] / calibrating["other"] == pytest.approx(2000 / 970, rel=0.1)
    assert Counter(labels[parts.held_out])["common"] == pytest.approx(200, abs=3)
    assert "warning" not in capsys.readouterr().err


def test_a_class_too_rare_for_its_promise_is_named_with_what_it_needs_and_still_trains(capsys):
    labels = labelled(common=500, scarce=20, single=1)
    assert set(labels[split(521, JOB, labels).train]) == {"common", "scarce", "single"}
    said = capsys.readouterr().err
    assert '"scarce" is too rare for per-class coverage: it has 20 examples and needs 7 more' in said
    assert "--coverage overall" in said


def test_25_groups_calibrate_where_there_are_enough():
    groups = np.arange(800) // 8
    assert len(set(groups[split(800, JOB, groups=groups).calibration])) == 25


def test_only_complete_rows_calibrate():
    complete = np.arange(1000) % 3 == 0
    calibration = split(1000, JOB, complete=complete).calibration
    assert len(calibration) == complete[calibration].sum() == 150


def test_nothing_is_held_out_where_the_job_has_test_data():
    assert len(split(1000, Job(Path("model"), test=Path("test.csv"))).held_out) == 0


def test_too_little_data_is_refused_with_the_number_needed():
    with pytest.raises(CaveatError, match=r"56 examples are too few.* at least 57"):
        split(56, JOB)
    with pytest.raises(CaveatError, match="at least 297"):
        split(200, Job(Path("model"), defaults=Defaults(confidence=0.99)))
    with pytest.raises(CaveatError, match="3 groups"):
        split(300, JOB, groups=np.arange(300) // 100)
