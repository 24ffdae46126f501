"""A study as a Markdown page, with its tables as CSV."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from pathlib import Path

from tvmseg.experiments.results import MaskRow, ModelRow, Study

REPORT, MASK_TABLE, MODEL_TABLE = "report.md", "table1.csv", "table2.csv"
MASK_FIGURE, PANEL_FIGURE = "figure2.png", "figure3.png"
TITLE = "# A tvmseg study"
BASELINE = "mean training mask"


def write_report(study: Study, folder: Path) -> None:
    (folder / REPORT).write_text("\n\n".join(_paragraphs(study)) + "\n", "utf-8", "replace")
    _write_csv(folder / MASK_TABLE, [f.name for f in fields(MaskRow)], map(asdict, study.masks))
    rows = [{"model": f"c{row.c}-layers{row.layers}"} | asdict(row) for row in study.models]
    rows.append({"model": BASELINE, "average_precision": study.mean_mask_average_precision})
    _write_csv(folder / MODEL_TABLE, ["model", *(f.name for f in fields(ModelRow))], rows)


def _paragraphs(study: Study) -> list[str]:
    shape = study.preprocessing or "×".join(map(str, study.shape))
    return [
        TITLE,
        f"Data: {_as_text(study.data)}{' (simulated)' * study.simulated}; {shape}. "
        f"{study.training_samples:,} samples train, {study.validation_samples:,} validate and "
        f"{study.test_samples:,} test. Recipe: {study.recipe}, seed {study.seed}.",
        "## Table I: tailored against square masks",
        "The mean squared error of the test inputs, rebuilt from c frequencies.",
        _table(*mask_table(study)),
        "## Table II: quality and cost",
        "Average precision is pooled over the labelled cells of the test split. Time is the "
        f"median call of the {study.precision} bundle on one core ({_as_text(study.target)}). "
        f"The {BASELINE} ignores its input: a model has learnt only what it gains over that.",
        _table(*model_table(study)),
        "## Figure 2: the masks",
        f"![The frequencies that each mask keeps]({MASK_FIGURE})",
        "## Figure 3: one test sample",
        "Each c has the depth that validates best. The sample is one with a middling number of "
        "positive cells, chosen without a look at any result.",
        f"![Input, reconstruction, score and mask for each c]({PANEL_FIGURE})",
    ]


def mask_table(study: Study) -> tuple[list[str], list[list[str]]]:
    rows = [
        [name, *(f"{getattr(row, name):#.3g}" for row in study.masks)]
        for name in ("square", "tailored")
    ]
    return ["mask", *(f"c = {row.c:,}" for row in study.masks)], rows


def model_table(study: Study) -> tuple[list[str], list[list[str]]]:
    rows = [
        [
            *(f"{row.c:,}", str(row.layers), f"{row.average_precision:.3f}"),
            *(f"{row.time_us:,.1f}", f"{row.weights:,}", str(row.epochs)),
        ]
        for row in study.models
    ]
    rows.append([BASELINE, "", f"{study.mean_mask_average_precision:.3f}", "", "", ""])
    return ["c", "layers", "average precision", "time, µs", "weights", "epochs"], rows


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = header, ["---"] * len(header), *rows
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _as_text(text: str) -> str:
    """No character of a user's path may mean anything to Markdown or to the HTML in it."""
    return re.sub(r"[^\w ,./-]|_", lambda found: f"&#{ord(found[0])};", text)


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[dict[str, object]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
