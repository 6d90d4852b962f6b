"""FastAPI as its tutorial has it: a typed body, a declared response, and `def` for blocking work."""

from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from work import HOST, KEEP_ALIVE, PORT, Work

app, work = FastAPI(), Work()


class Request(BaseModel):
    model: str
    inputs: list[dict[str, Any]]


@app.post("/predict")
def predict(request: Request) -> dict[str, Any]:
    return work.answer([{"inputs": request.inputs}])[0]


uvicorn.run(app, host=HOST, port=PORT, access_log=False, log_level="warning", **KEEP_ALIVE)
