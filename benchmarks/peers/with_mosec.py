"""Mosec with one stage, since on a CPU a second only adds a copy, and orjson in place of its own serialiser."""

import os

import orjson
from mosec import Server, Worker
from work import BATCH, HOST, PORT, TIMEOUT_SECONDS, WAIT_MS, WORKERS, Work


class Inference(Worker):
    def __init__(self):
        super().__init__()
        self._work = Work()

    def deserialize(self, data):
        return orjson.loads(data)

    def forward(self, data):
        return self._work.answer(data) if BATCH > 1 else self._work.answer([data])[0]

    def serialize(self, data):
        return orjson.dumps(data)


if __name__ == "__main__":
    os.environ.update(MOSEC_ADDRESS=HOST, MOSEC_PORT=str(PORT), MOSEC_TIMEOUT=str(1000 * TIMEOUT_SECONDS))
    server = Server()
    server.append_worker(
        Inference, num=WORKERS, max_batch_size=BATCH, max_wait_time=WAIT_MS, route="/predict"
    )
    server.run()
