"""Clients for a running service. These two classes only send and wait: `calls` decides what."""

import asyncio
import os
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeVar, Unpack

import httpx

from caveat.client.calls import Calls
from caveat.client.retries import Done, Steps, advance, retrying
from caveat.errors import ServiceError
from caveat.tasks.options import Asked
from caveat.tasks.results import Result

__all__ = ["AsyncClient", "Client"]

T = TypeVar("T")


class Client:
    """Safe to share between threads, and keeps its connections open until it is closed.

    `api_key` defaults to `CAVEAT_API_KEY`. `timeout` is in seconds, for each request. A request that meets a
    429, a 503 or a dropped connection is sent again at most `retries` times, and takes effect once. So is one
    whose connection is refused by a service that has answered before.
    """

    def __init__(
        self, url: str, *, api_key: str | None = None, timeout: float = 60, retries: int = 5
    ) -> None:
        self._http = httpx.Client(**_connection(url, api_key, timeout))
        self._calls, self._send = Calls(), retrying(self._http.request, retries, time.sleep)

    def predict(
        self,
        model: str,
        inputs: Any,
        *,
        references: Iterable[str | int | None] | None = None,
        context: Iterable[Mapping[str, Any] | None] | None = None,
        **options: Unpack[Asked],
    ) -> list[Result]:
        """As `Model.predict`, in as many requests as the server's limits need.

        `references` are your own keys for the inputs, by which a service with a record takes their truths.
        `context` has a flat dict or None for each input, which reviewers see and the model does not.
        """
        return self._run(self._calls.predict(model, inputs, references, context, options))

    def feedback(self, model: str, labels: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        """Send truths, each as `{"id" or "reference": ..., "truth": ...}`.

        Gives `stored`, and the places of the labels that are `unknown`, and of any `doubtful` or `conflicts`.
        A label may also set `foreign`, `new_label`, `confirm` or `replace`, as in `POST /feedback`.
        A depth map is an array in metres, or the `Path` or bytes of a 16-bit PNG in millimetres.
        """
        return self._run(self._calls.feedback(model, labels))

    def models(self) -> list[dict[str, Any]]:
        """What `GET /models` says of each served model."""
        return self._run(self._calls.models())

    def model(self, name: str) -> dict[str, Any]:
        """What `GET /models/{name}` says."""
        return self._run(self._calls.model(name))

    def promises(self, name: str) -> dict[str, Any]:
        """What `GET /models/{name}/promises` says."""
        return self._run(self._calls.promises(name))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _run(self, steps: Steps[T]) -> T:
        step = advance(steps, None)
        while not isinstance(step, Done):
            try:
                step = advance(steps, self._send(step.method, step.path, **step.arguments))
            except httpx.RequestError as error:
                step = advance(steps, error)
        return step.value


class AsyncClient:
    """`Client` for asyncio. Reading files and encoding happen in a thread, so the event loop stays free."""

    def __init__(
        self, url: str, *, api_key: str | None = None, timeout: float = 60, retries: int = 5
    ) -> None:
        self._http = httpx.AsyncClient(**_connection(url, api_key, timeout))
        self._calls, self._send = Calls(), retrying(self._http.request, retries, asyncio.sleep)

    async def predict(
        self,
        model: str,
        inputs: Any,
        *,
        references: Iterable[str | int | None] | None = None,
        context: Iterable[Mapping[str, Any] | None] | None = None,
        **options: Unpack[Asked],
    ) -> list[Result]:
        """As `Model.predict`, in as many requests as the server's limits need.

        `references` are your own keys for the inputs, by which a service with a record takes their truths.
        `context` has a flat dict or None for each input, which reviewers see and the model does not.
        """
        return await self._run(self._calls.predict(model, inputs, references, context, options))

    async def feedback(self, model: str, labels: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        """As `Client.feedback`."""
        return await self._run(self._calls.feedback(model, labels))

    async def models(self) -> list[dict[str, Any]]:
        """What `GET /models` says of each served model."""
        return await self._run(self._calls.models())

    async def model(self, name: str) -> dict[str, Any]:
        """What `GET /models/{name}` says."""
        return await self._run(self._calls.model(name))

    async def promises(self, name: str) -> dict[str, Any]:
        """What `GET /models/{name}/promises` says."""
        return await self._run(self._calls.promises(name))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def _run(self, steps: Steps[T]) -> T:
        step = await asyncio.to_thread(advance, steps, None)
        while not isinstance(step, Done):
            outcome: httpx.Response | httpx.RequestError
            try:
                outcome = await self._send(step.method, step.path, **step.arguments)
            except httpx.RequestError as error:
                outcome = error
            step = await asyncio.to_thread(advance, steps, outcome)
        return step.value


def _connection(url: str, api_key: str | None, timeout: float) -> dict[str, Any]:
    try:
        base = httpx.URL(url)
    except httpx.InvalidURL:
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host or (base.port or 0) > 65535:
        raise ServiceError("the server's URL must be like http://localhost:8000")
    key = (os.environ.get("CAVEAT_API_KEY", "") if api_key is None else api_key).strip()
    if not key.isprintable():  # httpx would refuse it too, but with the key in its message.
        raise ServiceError("the API key holds a line break or another control character")
    headers = {"Authorization": f"Bearer {key}".encode()} if key else {}
    return {"base_url": base, "headers": headers, "timeout": timeout}
