"""The options that say how data becomes a new model's input."""

import re
from typing import Annotated

from typer import Option

from tvmseg.errors import TvmsegError

Shape = Annotated[
    str | None,
    Option(help="Of one sample, such as 256x256 or 32x48x32.", show_default="to suit the data"),
]
CellSize = Annotated[
    float | None,
    Option(help="An occupancy grid's cell, in metres.", show_default="0.1, or a map's own"),
]
Normalise = Annotated[
    bool | None,
    Option(
        "--normalise/--no-normalise",
        help="Bring each tensor to mean 0 and standard deviation 1.",
        show_default="for images",
    ),
]


def sides(text: str | None) -> tuple[int, ...] | None:
    """From "256x256", "256×256" or "32,48,32". Their range is for the caller to check."""
    if text is None:
        return None
    words = [word.strip() for word in re.split("[xX×,]", text)]
    if not all(re.fullmatch("[0-9]{1,18}", word) for word in words):
        raise TvmsegError(f"--shape is {text!r}; give whole numbers, such as 256x256 or 32x48x32")
    return tuple(map(int, words))
