"""The HTTP service. `pipeline` holds the life of a request."""

from caveat.server.app import create_app
from caveat.server.settings import Settings

__all__ = ["Settings", "create_app"]
