"""The one exception that users are meant to see."""


class TvmsegError(ValueError):
    """Bad input or a missing tool. The message is one line: the cause, then the way out."""


def first_line(error: BaseException | str, limit: int = 200) -> str:
    """Shorten another library's message so that it fits inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:limit].rstrip(". ") if lines else type(error).__name__
