import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from caveat.engine import remote
from caveat.engine.remote import LocalOrRemote, Offer, Owner, RemoteRuntime
from caveat.engine.runtime import Runtime
from caveat.errors import DeviceError
from caveat.inputs.batch import Layout
from tests.engine.test_runtime import chain, rows

LAYOUTS = {"input": Layout((3,), np.float32)}


class Picky(Runtime):
    def run(self, arrays):
        if np.isnan(arrays["input"]).any():
            raise ValueError("a bad input")
        return super().run(arrays)


@pytest.fixture
def owned():
    """A client, and the sizes of the batches that its owner has run."""
    runtime, sizes = Picky(chain("Neg"), LAYOUTS, "cpu", 1), []
    offer = Offer("neg", runtime.placement, LAYOUTS, runtime.blank_outputs)
    owner, (inbox, written) = (
        Owner(runtime, offer, sizes.append),
        socket.socketpair(type=socket.SOCK_SEQPACKET),
    )

    def connect():
        while files := socket.recv_fds(inbox, 16, 2)[1]:
            owner.connect(*files)

    owner.start()
    (thread := threading.Thread(target=connect)).start()
    with inbox:
        with written:
            yield RemoteRuntime(offer, written, lambda: True), sizes
        thread.join()
    owner.stop()


def test_each_client_gets_its_own_outputs_and_a_bad_input_fails_no_other(owned):
    client, sizes = owned
    batches = [rows(1 + seed * 37 % 700, seed) for seed in range(200)]
    for batch in batches[::10]:
        batch[0, 0] = np.nan
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(client.run, {"input": batch}) for batch in batches]
    for at, (batch, future) in enumerate(zip(batches, futures, strict=True)):
        if at % 10:
            np.testing.assert_array_equal(future.result()["raw"], -batch)
        else:
            assert isinstance(future.exception(), DeviceError)
    assert max(sizes) <= client.max_batch


def test_a_long_run_gets_all_cores_only_while_they_are_idle(owned, monkeypatch):
    (client, sizes), idle = owned, [True]
    runner = LocalOrRemote(Runtime(chain("Neg"), LAYOUTS, "cpu", 1), client, lambda: idle[0])
    for count, (long_from, idle[0]) in enumerate([(60, True), (60, True), (0, False), (0, True)], 1):
        monkeypatch.setattr(remote, "_WORTH_MORE_THREADS", long_from)
        np.testing.assert_array_equal(runner.run({"input": rows(count)})["raw"], -rows(count))
    assert sizes == [4]
