"""FastAPI as its tutorial has it: a typed body, a declared response, and `def` for blocking work."""

from functools import cache
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from work import HOST, KEEP_ALIVE, PORT, WORKERS, Work

work = cache(Work)
app = FastAPI(on_startup=[work])


class Request(BaseModel):
    model: str
    inputs: list[dict[str, Any]]


@app.post("/predict")
def predict(request: Request) -> dict[str, Any]:
    return work().answer([{"inputs": request.inputs}])[0]


if __name__ == "__main__":
    quiet = {"access_log": False, "log_level": "warning"}
    uvicorn.run("with_fastapi:app", host=HOST, port=PORT, workers=WORKERS, **quiet, **KEEP_ALIVE)
