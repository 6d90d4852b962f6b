"""MLServer with a custom runtime and a worker pool only where it is given several workers.

It speaks only the V2 protocol, so a request and its response each travel as JSON text in one BYTES tensor.
That costs it less than a tensor for each field would.
"""

import orjson
import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.types import InferenceResponse, ResponseOutput
from work import BATCH, HOST, KEEP_ALIVE, PORT, WAIT_MS, WORKERS, Work


class Runtime(MLModel):
    async def load(self):
        self._work = Work()
        return True

    async def predict(self, payload):
        answers = self._work.answer([orjson.loads(text) for text in payload.inputs[0].data.root])
        texts = [orjson.dumps(answer).decode() for answer in answers]
        output = ResponseOutput(name="response", datatype="BYTES", shape=[len(texts)], data=texts)
        return InferenceResponse(model_name=self.name, outputs=[output])


async def main():
    settings = Settings(
        host=HOST,
        http_port=PORT,
        grpc_port=0,
        metrics_port=0,
        parallel_workers=WORKERS if WORKERS > 1 else 0,
        debug=False,
    )
    settings._custom_rest_server_settings = KEEP_ALIVE
    model = ModelSettings(
        name="model", implementation=Runtime, max_batch_size=BATCH, max_batch_time=WAIT_MS / 1000
    )
    await MLServer(settings).start([model])


if __name__ == "__main__":
    uvloop.run(main())
