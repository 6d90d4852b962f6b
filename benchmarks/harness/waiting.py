"""`caveat` with every graph replaced by a wait of 1 ms, as a stand-in for a fast GPU. It runs in any checkout."""

import time

from caveat.cli import main  # First, since it turns ONNX Runtime's telemetry off.

# isort: split
import onnxruntime

WAIT_SECONDS = 0.001
really_run = onnxruntime.InferenceSession.run


def run(session, names, feeds, options=None):
    """Every answer is that of the first input that is not blank."""
    known, count = session.__dict__.setdefault("known", {}), len(next(iter(feeds.values())))
    if not known:
        outputs = really_run(session, names, feeds, options)
        if not any(array.any() for array in feeds.values()):
            return outputs
        known[1] = [output[:1] for output in outputs]
    if count not in known:
        known[count] = [output.repeat(count, axis=0) for output in known[1]]
    time.sleep(WAIT_SECONDS)
    return known[count]


if __name__ == "__main__":
    onnxruntime.InferenceSession.run = run
    main()
