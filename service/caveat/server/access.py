"""Who may call the service: which site a browser's request comes from, which host it names, and its key's role."""

import re
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address

from caveat.server.keys import Keys
from caveat.server.replies import Refusal
from caveat.server.settings import Settings

Headers = Mapping[bytes, bytes]

# Names that no web site can own: an address, one word such as Compose's or nginx's, and the reserved domains.
_PRIVATE_HOST = re.compile(r"\[[0-9a-f:.]+\]|[0-9.]+|[\w-]*|([\w.-]+\.)?(localhost|internal)\.?")


class Access:
    """Each check raises a `Refusal`. Headers are by their lower-case names."""

    def __init__(self, settings: Settings) -> None:
        self.keys = Keys(settings)
        self._origins = {origin.encode() for origin in settings.cors_origins}
        self._hosts = frozenset(settings.allowed_hosts)
        guarded = bool(self._hosts) or _is_loopback(settings.http_host)
        self._checks_host = guarded and not self.keys.required and "*" not in self._hosts

    def check_prediction(self, headers: Headers) -> None:
        self.check_site(headers)
        self.check_host(headers)
        self.check_key(headers, "predict")

    def check_site(self, headers: Headers) -> None:
        """Only browsers send these two headers, and a page can set neither."""
        site, origin = headers.get(b"sec-fetch-site"), headers.get(b"origin")
        if site is not None:
            own = site in (b"same-origin", b"none")
        elif origin is not None:  # Over plain HTTP to another machine, browsers send no Sec-Fetch-Site.
            own = origin.partition(b"://")[2] in (headers.get(b"host"), headers.get(b"x-forwarded-host"))
        else:
            return
        if not (own or origin in self._origins or b"*" in self._origins):
            raise Refusal(
                403, "a page of another site may not call this service: add that site to CAVEAT_CORS_ORIGINS"
            )

    def check_host(self, headers: Headers) -> None:
        """A site can point its own name at 127.0.0.1, and its pages are then of the same origin as the service."""
        if self._checks_host and not _is_allowed(headers.get(b"host", b"")[:300], self._hosts):
            raise Refusal(
                403,
                "without a key, this service answers only to local host names: "
                "add the name in the Host header to CAVEAT_ALLOWED_HOSTS, or set a key",
            )

    def check_key(self, headers: Headers, role: str | None = None) -> str | None:
        """Returns the key's name, or None where the service has no keys. With no `role`, any key will do."""
        if not self.keys.required:
            return None
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not (key := self.keys.find(secret.strip())):
            raise Refusal(401, 'the API key is missing or wrong: send "Authorization: Bearer KEY"')
        if role and key.role not in (role, "admin"):
            raise Refusal(
                403, f'this route needs a key with the role "{role}", and this key\'s is "{key.role}"'
            )
        return key.name


@lru_cache(maxsize=64)
def _is_allowed(host: bytes, allowed: frozenset[str]) -> bool:
    name = re.sub(r":\d*$", "", host.decode("latin-1").lower())
    return name.rstrip(".") in allowed or bool(_PRIVATE_HOST.fullmatch(name))


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
