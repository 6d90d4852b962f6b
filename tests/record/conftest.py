import sys

import pytest

import caveat
from caveat.cli import main
from caveat.record.database import open_record
from tests.postgres import running_postgres
from tests.server.harness import running


@pytest.fixture(scope="session")
def postgres(program):
    program("pg_ctl")
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Where a new record can be made."""
    if request.param == "sqlite":
        return str(tmp_path / "record")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def record(location):
    with open_record(location, create=True) as record:
        yield record


@pytest.fixture
def served(bundles, tmp_path):
    with running(bundles, record=str(tmp_path / "record")) as service, caveat.Client(service.url) as client:
        service.caveat = client
        yield service


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["caveat", *map(str, words)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        assert (end.value.code or 0) == status, printed.err
        return printed.out + printed.err

    monkeypatch.chdir(tmp_path)
    return run
