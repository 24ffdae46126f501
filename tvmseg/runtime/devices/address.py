"""How users name a device."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from tvmseg.errors import TvmsegError

PATIENCE_SECONDS = 15.0
"""How long a board may stay silent."""
LONGEST_PATIENCE = 86_400
FORMS = "ssh://USER@HOST, rpc://HOST:PORT, tracker://HOST:PORT/KEY, qemu:CPU or local"
DEFAULT_PORTS = {"rpc": 9090, "tracker": 9190}
OPTIONS = {"ssh": ("timeout", "identity", "config"), "rpc": ("timeout",), "tracker": ("timeout",)}

HERE = re.compile(r"(?P<kind>local|qemu)(?:(?<=qemu):(?P<cpu>\w[\w.,=+-]*))?", re.IGNORECASE)
BOARD = re.compile(
    r"(?:(?P<kind>ssh|rpc|tracker)://)?(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?P<host>\w[\w.-]*|\[[\w:.%]+\])(?::(?P<port>[0-9]{1,5}))?"
    r"(?:/(?P<key>[\w.:+-]*))?(?:\?(?P<options>.*))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Address:
    kind: str
    name: str
    """As typed, without the options."""
    cpu: str | None = None
    user: str | None = None
    host: str = ""
    port: int | None = None
    key: str = ""
    patience: float = PATIENCE_SECONDS
    options: dict[str, str] = field(default_factory=dict)

    @property
    def is_board(self) -> bool:
        return self.kind in OPTIONS


def parse_address(device: str) -> Address:
    text = str(device).strip()
    if here := HERE.fullmatch(text):
        return Address(here["kind"].lower(), text, cpu=here["cpu"])
    if re.match(r"(\w+://)?[^/@:]+:[^/]+@", text):
        raise TvmsegError("a device's address takes no password; set up a key with ssh-copy-id")
    board = BOARD.fullmatch(text)
    # Without a scheme, only a user's name says which protocol is meant.
    if not board or not (board["kind"] or board["user"]):
        raise TvmsegError(f"{text!r} is not a device; write it as {FORMS}")
    kind, name = (board["kind"] or "ssh").lower(), text.partition("?")[0]
    if board["key"] if kind == "ssh" else board["user"]:
        raise TvmsegError(f"{name} has a part that {kind} does not take; write it as {FORMS}")
    if kind == "tracker" and not board["key"]:
        raise TvmsegError(f"{name} has no key; add the boards' key, as in tracker://HOST:PORT/KEY")
    port = int(board["port"]) if board["port"] else DEFAULT_PORTS.get(kind)
    if port is not None and not 0 < port < 1 << 16:
        raise TvmsegError(f"{name} has no valid port; give one from 1 to 65535")
    options = _options(board["options"] or "", kind)
    patience = _seconds(options.pop("timeout")) if "timeout" in options else PATIENCE_SECONDS
    host, key = board["host"].strip("[]"), board["key"] or ""
    return Address(kind, name, None, board["user"], host, port, key, patience, options)


def _options(query: str, kind: str) -> dict[str, str]:
    options = {}
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        if name.lower() not in OPTIONS[kind] or not value:
            known = ", ".join(f"{each}=" for each in OPTIONS[kind])
            raise TvmsegError(f"{pair!r} is not an option of {kind}; after the ? it takes {known}")
        options[name.lower()] = unquote(value)
    return options


def _seconds(text: str) -> float:
    number = re.fullmatch(r"([0-9]+\.?[0-9]*)s?", text)
    if not number or not 0 < float(number[1]) <= LONGEST_PATIENCE:
        raise TvmsegError(
            f"the timeout {text!r} is not a time; give seconds, up to {LONGEST_PATIENCE:,}"
        )
    return float(number[1])
