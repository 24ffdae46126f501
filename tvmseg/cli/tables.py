"""Rows as a table on standard output."""

from collections.abc import Iterable, Sequence


def percent(share: float | None, digits: int = 4) -> str:
    return "" if share is None else f"{share:.{digits}%}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(
            title, justify="left" if number < text_columns else "right", overflow="fold"
        )
    formats = {int: ",", float: ",.1f"}
    for row in rows:
        table.add_row(*(format(cell, formats.get(type(cell), "")) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 140
    console.print(table)
