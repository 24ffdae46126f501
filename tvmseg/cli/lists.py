"""Options that take a list, such as `--c 64,512`."""

import re

from tvmseg.errors import TvmsegError


def words(option: str, text: str) -> list[str]:
    """What commas, semicolons or spaces separate: each once, in the order typed."""
    found = re.findall(r"[^\s,;]+", text)
    if not found:
        raise TvmsegError(f"{option} is empty; give a list with commas, or leave it out")
    return list(dict.fromkeys(found))


def numbers(option: str, text: str) -> list[int]:
    """The same for whole numbers. Their range is for the caller to check."""
    found = words(option, text)
    for word in found:
        if not re.fullmatch(r"[0-9]{1,18}", word):
            raise TvmsegError(f"{option} has {word!r}; give whole numbers with commas between them")
    return list(dict.fromkeys(map(int, found)))
