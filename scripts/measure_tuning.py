"""Tunes models from scratch, and races the bundles that users would get, for docs/tuning.md.

    python scripts/measure_tuning.py [C ...] [SHAPE:C ...] [--minutes 2] [--precision f32]
                                     [--stock] [--wrong MINUTES]

--stock gives MetaSchedule the same time, and needs `pip install xgboost-cpu`. --wrong also tunes
from a target file with wrong figures. A shape's record is also tried on another mask.
"""

import json
import re
import subprocess
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

import tvmseg
from tvmseg.choices import Choices
from tvmseg.model.builtin import builtin_model
from tvmseg.preprocessing import Preprocessing
from tvmseg.reports.inputs import typical_inputs
from tvmseg.reports.peers.memory import aligned_copy
from tvmseg.reports.race import Contender, race

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from graphs import segmenter  # noqa: E402

CASES = "64", "128", "256", "512", "1024", "2048", "12x1500:100", "20x96x96:256", "480x640:256"
WRONG = {"vector_registers": 64, "l1_kib": 1024, "l2_kib": 65536}
PROCESSES, ROUNDS, INPUTS, SEED = 9, 4, 16, 1


def model_of(case: str, folder: Path, seed: int = 0) -> Path:
    lengths, _, c = case.rpartition(":")
    if not lengths:
        return builtin_model(int(c), 2)
    shape = tuple(map(int, lengths.split("x")))
    return segmenter(shape, int(c), seed=seed, positive=0.1).save(
        Path(tempfile.mkdtemp(dir=folder))
    )


def output_of(script: str, *arguments: object) -> Any:
    command = [sys.executable, *map(str, (ROOT / script, *arguments))]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout[done.stdout.index("{") :])


def one_race(folders: dict[str, Path], inputs: np.ndarray) -> list[float]:
    def load(name: str) -> Callable[[np.ndarray], object]:
        if name != "stock":
            return tvmseg.load(folders[name])
        import stock_metaschedule

        return stock_metaschedule.load(folders[name])

    # An array from another process has a copy of its dtype, and would miss the call in C.
    tensors = [*map(aligned_copy, inputs.view(np.float32))]
    return [*map(np.median, race([Contender(load(name), tensors) for name in folders], ROUNDS))]


def raced(folders: dict[str, Path]) -> dict[str, float]:
    """In several new processes, since where the pages lie moves a time by several per cent."""
    shape = tvmseg.load(folders["default"]).input.shape
    # Tuning saw the first ones.
    samples = [*typical_inputs([], Preprocessing.assumed(shape[1:]), 2 * INPUTS).samples][INPUTS:]
    inputs = np.stack([sample.tensor.reshape(shape) for sample in samples])
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        times = [*pool.map(one_race, [folders] * PROCESSES, [inputs] * PROCESSES)]
    return dict(zip(folders, np.exp(np.log(times).mean(axis=0)).round(1).tolist(), strict=True))


def measure(case: str, options: Namespace, folder: Path) -> dict[str, object]:
    model, records, precision = model_of(case, folder), folder / "records", options.precision
    row: dict[str, object] = {"case": case}
    folders: dict[str, Path] = {}

    def add(name: str, model: Path, target: str | Path, **tuning: Any) -> None:
        folders[name] = tvmseg.compile(model, target, precision, folder / name, **tuning).folder

    def tune(name: str, target: str | Path, minutes: float) -> None:
        start = monotonic()
        (result,) = output_of(
            *("tools/autotune.py", model, "--target", target, "--precision", precision),
            *("--minutes", minutes, "--records", records, "--plot", folder / "plot.png", "--json"),
        )["models"]
        row[name] = {key: result[key] for key in ("verdict", "schedules", "before", "after")} | {
            "seconds": round(monotonic() - start, 1),
            "choices": [str(Choices(**each["site"]["choices"])) for each in result["kernels"]],
        }
        add(name, model, target, records=records)

    add("default", model, "host", tuned=False)
    tune("tuned", "host", options.minutes)
    if ":" in case:
        other = model_of(case, folder, SEED)
        add("other mask", other, "host", tuned=False)
        add("other mask, tuned", other, "host", records=records)
    if options.wrong:
        text, wrong = (ROOT / "targets/x86.toml").read_text(), folder / "wrong.toml"
        for key, value in WRONG.items():
            text = re.sub(rf"{key} = \d+", f"{key} = {value}", text)
        wrong.write_text(text)
        add("wrong", model, wrong, tuned=False)
        tune("wrong, tuned", wrong, options.wrong)
    if options.stock:
        folders["stock"] = folder / "stock"
        arguments = model, "--minutes", options.minutes, "--out", folders["stock"]
        row["stock"] = output_of("scripts/stock_metaschedule.py", *arguments)
    return row | {"µs": raced(folders)}


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", default=CASES, metavar="C or SHAPE:C")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--precision", default="f32")
    parser.add_argument("--stock", action="store_true")
    parser.add_argument("--wrong", type=float, metavar="MINUTES")
    options = parser.parse_args()
    for case in options.cases:
        with tempfile.TemporaryDirectory() as name:
            print(json.dumps(measure(case, options, Path(name)), ensure_ascii=False), flush=True)
