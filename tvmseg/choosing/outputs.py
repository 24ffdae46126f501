"""The files that `choose` leaves: all of them or, after an error, none."""

from collections.abc import Iterable
from pathlib import Path

from pydantic_core import to_json

from tvmseg.choosing.lineup import TRAINED
from tvmseg.choosing.plot import draw_choice
from tvmseg.choosing.report import Choice
from tvmseg.errors import TvmsegError
from tvmseg.files import check_folder, move_files
from tvmseg.runtime.bundle import CONTENTS, MANIFEST, check_destination

PLOT, REPORT = "choice.png", "choice.json"


def check_outputs(out: Path, bundles: Iterable[str], trains: bool) -> None:
    for name in PLOT, REPORT:
        if (out / name).is_dir():
            raise TvmsegError(f"{out / name} is a folder; move it, or choose another place")
    for name in bundles:
        check_destination(out / name)
    if trains:
        check_folder(out / TRAINED)


def publish(choice: Choice, work: Path, out: Path) -> None:
    draw_choice(choice).savefig(work / PLOT)
    (work / REPORT).write_bytes(to_json(choice, indent=2) + b"\n")
    models = [f"{TRAINED}/{path.name}" for path in work.glob(f"{TRAINED}/*.onnx")]
    best = choice.best
    bundle = [f"{best.name}/{name}" for name in (*CONTENTS, MANIFEST)] if best else []
    move_files([*models, *bundle, PLOT, REPORT], work, out)
