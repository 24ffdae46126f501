"""The one exception that users are meant to see."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class TvmsegError(ValueError):
    """Bad input or a missing tool. The message is one line: the cause, then the way out."""


def first_line(error: BaseException | str, limit: int = 200) -> str:
    """Shorten another library's message so that it fits inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:limit].rstrip(". ") if lines else type(error).__name__


def first_problem(error: "ValidationError") -> str:
    """The first field that pydantic refused, and why."""
    # A misspelt key is reported as missing too, but the spelling is the cause.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    return f"{'.'.join(map(str, problem['loc'])) or 'its text'}: {first_line(problem['msg'])}"
