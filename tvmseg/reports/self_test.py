"""Makes a static program that checks and times a bundle on a board with nothing installed."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.files import whole_file
from tvmseg.onnx_file import read_model
from tvmseg.reports.batching import whole_inputs
from tvmseg.reports.comparison import compare
from tvmseg.reports.inputs import Paths
from tvmseg.reports.layout import decoded, graph_interface, in_calls
from tvmseg.reports.reference import ReferenceModel
from tvmseg.runtime.bundle import CONTENTS, MANIFEST, SOURCE, Bundle
from tvmseg.runtime.static_program import link_program

VECTORS = 3


@dataclass(frozen=True)
class SelfTest:
    program: Path
    target: str
    inputs: str
    vectors: int
    bytes: int
    emulator: str | None
    """The command that runs it, for a processor that has no Linux."""


@dataclass(frozen=True)
class Expected:
    """An entry's output on every vector."""

    entry: int
    output: int
    values: np.ndarray
    open_cells: np.ndarray
    """Those that may have any value: rounding decides them, or they are not finite."""
    limits: tuple[float, float]


def selftest(
    bundle: str | Path | Bundle, data: Paths = (), *, out: str | Path | None = None
) -> SelfTest:
    """The program goes to `out`, by default BUNDLE-selftest."""
    bundle = Bundle.open(bundle)
    home = bundle.folder if bundle.folder.name not in ("", "..") else bundle.folder.resolve()
    program = home.with_name(f"{home.name}-selftest") if out is None else Path(out)
    if program.resolve() in [(home / name).resolve() for name in (*CONTENTS, MANIFEST)]:
        raise TvmsegError(f"{program} is a file of the bundle; choose another name for the program")
    count = max(1, VECTORS // bundle.interface.batch) * bundle.interface.batch
    inputs = whole_inputs(data, graph_interface(bundle), bundle.folder / SOURCE, count)
    tensors = in_calls([each.tensor for each in islice(inputs.samples, count)], bundle.interface)
    with whole_file(program) as staged, tempfile.TemporaryDirectory() as folder:
        _write_vectors(tensors, [*_expect(bundle, tensors)], Path(folder))
        shutil.copy(link_program("self_test", bundle, Path(folder)), staged)
    target, size = bundle.manifest.target, program.stat().st_size
    emulator = target.emulator if target.architecture == "hexagon" else None
    command = f"{emulator.program} -cpu {emulator.cpu}" if emulator else None
    return SelfTest(program, target.name, inputs.description, len(tensors), size, command)


def _expect(bundle: Bundle, tensors: np.ndarray) -> Iterator[Expected]:
    """What ONNX Runtime gives, within the tolerances of `verify`."""
    manifest, reference = bundle.manifest, ReferenceModel(read_model(bundle.folder / SOURCE))
    floats = decoded(tensors, manifest.input_encoding).reshape(-1, *reference.input.shape)
    for number, expectation in enumerate(reference.expect(floats)):
        values, sides = expectation.values, expectation.sides
        limits = compare(expectation, values).tolerances(manifest.precision)
        if sides is None:
            open_cells = ~np.isfinite(values)
        else:
            open_cells = ~(np.abs(sides[0] - sides[1]) > limits[0]).reshape(values.shape)
        if manifest.mask_encoding == "bits" and values.dtype == bool:
            # The program compares bytes, so one open cell leaves its seven neighbours open.
            values, open_cells = _packed(values), _packed(open_cells) != 0
        values, open_cells = (each.reshape(len(tensors), -1) for each in (values, open_cells))
        yield Expected(0, number, values, open_cells, limits if sides is None else (0, 0))
        if sides is not None and manifest.scores and number == manifest.main_output:
            scores = sides[0].reshape(len(tensors), -1).astype(manifest.scores.dtype)
            yield Expected(1, 0, scores, ~np.isfinite(scores), limits)


def _packed(masks: np.ndarray) -> np.ndarray:
    lines = masks if masks.ndim > 1 else masks[:, np.newaxis]
    return np.packbits(lines, axis=-1, bitorder="little")


def _write_vectors(tensors: np.ndarray, expected: list[Expected], folder: Path) -> None:
    data = bytearray(tensors.tobytes())

    def place(array: np.ndarray) -> int:
        data.extend(bytes(-len(data) % 8))
        start = len(data)
        data.extend(array.tobytes())
        return start

    rows = []
    for vector in range(len(tensors)):
        for each in expected:
            open_cells = np.packbits(each.open_cells[vector], axis=None, bitorder="little")
            places = place(each.values[vector]), place(open_cells)
            fields = vector, each.entry, 1 + each.output, *places, *each.limits
            rows.append(f"{{{', '.join(map(repr, fields))}}}")
    (folder / "vectors.bin").write_bytes(data)
    (folder / "expected.h").write_text(
        f"#define VECTORS {len(tensors)}\n"
        f"static const Expected expected[] = {{{', '.join(rows)}}};\n"
    )
