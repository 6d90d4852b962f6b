"""The playground, the review page and the status page: static files that call the same routes as any other client."""

from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Response

__all__ = ["router"]

# Named here because `mimetypes` asks the Windows registry, which may call JavaScript plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    # After an upgrade, a cached module must not meet a new one.
    "Cache-Control": "no-cache",
}


def _files(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, tuple[bytes, str]]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files(entry, f"{prefix}{entry.name}/")
        elif media_type := _MEDIA_TYPES.get(PurePath(entry.name).suffix):
            yield prefix + entry.name, (entry.read_bytes(), media_type)


_FILES = dict(_files(resources.files(__name__) / "static"))

router = APIRouter(include_in_schema=False)


@router.get("/")
async def playground() -> Response:
    return await page_file("index.html")


@router.get("/review")
async def review() -> Response:
    return await page_file("review.html")


@router.get("/status")
async def status() -> Response:
    return await page_file("status.html")


@router.get("/page/{name:path}")
async def page_file(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404, "the pages have no such file")
    content, media_type = _FILES[name]
    return Response(content, media_type=media_type, headers=_HEADERS)
