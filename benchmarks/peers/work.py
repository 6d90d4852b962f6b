"""What every peer wraps: Caveat's own predictor, answering with Caveat's own fields.

A peer is started as `python with_NAME.py BUNDLE DEVICE PORT BATCH WAIT_MS WORKERS`.
"""

import os
import sys
from itertools import islice
from pathlib import Path

from threadpoolctl import threadpool_limits

from caveat.bundle import read_bundle
from caveat.engine.predictor import Predictor

HOST = "127.0.0.1"
BUNDLE, DEVICE = sys.argv[1:3]
PORT, BATCH, WAIT_MS, WORKERS = map(int, sys.argv[3:7])
THREADS = max(1, len(os.sched_getaffinity(0)) // WORKERS)
# Long enough for 32 depth photos to wait their turn.
TIMEOUT_SECONDS = 30
# uvicorn would close a finished client's connection after 5 s, and wrk would count that as a failure.
KEEP_ALIVE = {"timeout_keep_alive": 75}


class Work:
    def __init__(self):
        threadpool_limits(1)
        self._predictor = predictor = Predictor(read_bundle(Path(BUNDLE)), DEVICE, THREADS)
        self._envelope = {
            "model": predictor.bundle.name,
            "version": predictor.bundle.version,
            "task": predictor.manifest.task,
            "confidence": predictor.default_options.confidence,
            "false_alarm_rate": predictor.default_options.false_alarm_rate,
        }

    def answer(self, requests):
        """A response for each request, from one batch."""
        results = iter(
            self._predictor.predict([given for request in requests for given in request["inputs"]])
        )
        return [
            {
                **self._envelope,
                "results": [found.to_dict() for found in islice(results, len(request["inputs"]))],
            }
            for request in requests
        ]
