"""LitServe with as many HTTP servers as workers."""

import litserve
from work import BATCH, HOST, KEEP_ALIVE, PORT, TIMEOUT_SECONDS, WAIT_MS, WORKERS, Work


class Api(litserve.LitAPI):
    def setup(self, device):
        self._work = Work()

    def predict(self, requests):
        return self._work.answer(requests) if BATCH > 1 else self._work.answer([requests])[0]


if __name__ == "__main__":
    api = Api(max_batch_size=BATCH, batch_timeout=WAIT_MS / 1000)
    # The accelerator only tells it how many workers to start. The predictor takes its own device.
    server = litserve.LitServer(
        api, accelerator="cpu", workers_per_device=WORKERS, timeout=TIMEOUT_SECONDS, fast_queue=True
    )
    server.run(
        host=HOST,
        port=PORT,
        num_api_servers=WORKERS,
        log_level="warning",
        generate_client_file=False,
        **KEEP_ALIVE,
    )
