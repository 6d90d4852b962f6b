"""The process that owns the GPU, and runs every worker's batches on it.

A graph that stays on the CPU is run by the workers themselves, on their few threads. This process then has it on all
the cores, for a heavy request that finds them idle.
"""

import os
import select
import socket
from time import monotonic

from caveat.engine.machine import usable_cores
from caveat.engine.network import Network
from caveat.engine.remote import Offer, Owner
from caveat.engine.runtime import CPU
from caveat.errors import BundleError, DeviceError
from caveat.server.batching.worker import STUCK_SECONDS
from caveat.server.telemetry.metrics import batch_sizes
from caveat.server.workers.child import Child, Served
from caveat.server.workers.plan import threads_of_a_worker


class DeviceProcess(Child):
    def start(self) -> None:
        self._owners: dict[str, Owner] = {}
        self._retired: dict[str, float] = {}
        """When each version that is out of service can have no request left."""
        for served in self.inherited.served.values():
            again = served.offer and self.load(served).offer
            if served.offer and (again and again.placement.provider) != served.offer.placement.provider:
                raise DeviceError(f"the GPU no longer runs {served.bundle.name}")
        self.inherited.served.clear()
        self.inherited.listener.close()

    def load(self, served: Served) -> Served:
        settings, bundle = self.inherited.settings, served.bundle
        threads = settings.threads or usable_cores()
        try:
            network = Network(
                bundle.manifest, bundle.graph, settings.device, threads, files=bundle.further_files
            )
        except BundleError as error:
            raise BundleError(f"{bundle.name}: {error}") from None
        runtime = network.runtime
        remote = settings.device_process or runtime.provider != CPU
        if not remote and threads == threads_of_a_worker(settings, self.inherited.workers):
            return Served(bundle)
        key = f"{bundle.name}/{bundle.version}"
        offer = Offer(key, runtime.placement, network.encoder.layouts, runtime.blank_outputs, remote)
        self._retired.pop(key, None)
        if key not in self._owners:
            owner = Owner(runtime, offer, batch_sizes(self.counts, bundle.name).observe if remote else None)
            owner.start()
            self._owners[key] = owner
        return Served(bundle, self._owners[key].offer)

    def switch(self, versions: dict[str, str], generation: int) -> None:
        now, timeout = monotonic(), self.inherited.settings.timeout_seconds
        for key in self._owners.keys() - {f"{name}/{version}" for name, version in versions.items()}:
            # A worker that has the graph too can do without this one.
            self._retired.setdefault(key, now + 1 + timeout * self._owners[key].offer.remote)

    def run(self) -> None:
        inbox, beat = self.inherited.inboxes[self.counts.row][0], self.counts.level("heartbeat").own
        while True:
            beat[0] = now = monotonic()
            if any(now - (owner.busy_since or now) > STUCK_SECONDS for owner in list(self._owners.values())):
                os._exit(1)  # An orderly end would wait for the GPU.
            for key, end in list(self._retired.items()):
                if now > end and self._retired.pop(key, 0):
                    self._owners.pop(key).stop()
            if select.select([inbox], [], [], 0.1)[0]:
                self._connect(inbox)

    def _connect(self, inbox: socket.socket) -> None:
        key, files, *_ = socket.recv_fds(inbox, 4096, 2)
        if len(files) == 2 and (owner := self._owners.get(key.decode())):
            owner.connect(*files)
        else:
            for file in files:
                os.close(file)
