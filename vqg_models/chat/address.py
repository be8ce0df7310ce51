"""A server's address as people paste it, and its key."""

import ipaddress
import os
import re
from urllib.parse import quote, urlsplit

from vqg_models.errors import VqgError

ROUTE = "/chat/completions"
SHORTEST_SECRET = 8  # A shorter key may be an ordinary word or a part of one, as "ollama" and "x" are.

_OTHER_ROUTES = re.compile(r"/(models|completions|responses|api/(chat|generate|tags))$")


def chat_address(pasted: str) -> str:
    """The whole address to post to. What is refused is not quoted, since it may hold a secret."""
    pasted = pasted.strip()
    if "@" in pasted or "?" in pasted or (len(api_key()) >= SHORTEST_SECRET and without_key(pasted) != pasted):
        raise VqgError(
            "A server's address must hold no user name, password, key or query. "
            "Leave those out, and put the key in the environment variable VQG_API_KEY."
        )
    try:
        parts = urlsplit(pasted if "://" in pasted else f"//{pasted}")
        scheme = parts.scheme or ("http" if is_this_machine(parts.hostname or "") else "")
        is_valid = scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or " " in pasted or not pasted.isprintable():
        raise VqgError("A server's address must look like http://localhost:11434 or https://example.com/v1.")
    path = parts.path.rstrip("/")
    if not path.endswith(ROUTE):
        path = _OTHER_ROUTES.sub("", path)
        path += ROUTE if re.search(r"/v\d", path) else f"/v1{ROUTE}"
    return f"{scheme}://{parts.netloc}{path}"


def is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified  # Servers print 0.0.0.0 as they start.


def api_key() -> str:
    key = os.environ.get("VQG_API_KEY", "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise VqgError("VQG_API_KEY holds a space, a line break or a character that no key has. Copy the key again.")
    return key


def without_key(text: str) -> str:
    """For whatever a server says, which may repeat the key."""
    key = api_key()
    if not key:
        return text
    spellings = "|".join(map(re.escape, (key, quote(key, safe=""), key.replace("/", r"\/"))))
    return re.sub(spellings if len(key) >= SHORTEST_SECRET else rf"(?<!\w)({spellings})(?!\w)", "[key]", text)
