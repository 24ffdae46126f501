"""Makes a static program that checks and times a bundle on a board with nothing installed."""

import shutil
import tempfile
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.files import whole_file
from tvmseg.onnx_file import read_model
from tvmseg.reports.comparison import compare
from tvmseg.reports.inputs import Paths, typical_inputs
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
    source = bundle.interface.input
    inputs = typical_inputs(data, source.sample_shape, VECTORS)
    tensors = np.stack([s.tensor.reshape(source.shape) for s in islice(inputs.samples, VECTORS)])
    with whole_file(program) as staged, tempfile.TemporaryDirectory() as folder:
        _write_vectors(tensors.astype(np.float32), _expect(bundle, tensors), Path(folder))
        shutil.copy(link_program("self_test", bundle, Path(folder)), staged)
    target, size = bundle.manifest.target, program.stat().st_size
    emulator = target.emulator if target.architecture == "hexagon" else None
    command = f"{emulator.program} -cpu {emulator.cpu}" if emulator else None
    return SelfTest(program, target.name, inputs.description, len(tensors), size, command)


def _expect(bundle: Bundle, tensors: np.ndarray) -> list[Expected]:
    """For each entry point, what ONNX Runtime gives, within the tolerances of `verify`."""
    reference = ReferenceModel(read_model(bundle.folder / SOURCE))
    outputs, sides = reference(tensors), reference.compared(tensors)
    limits = compare(reference, tensors, outputs, None).tolerances(bundle.manifest.precision)
    if sides is None:
        return [Expected(outputs, ~np.isfinite(outputs), limits)]
    is_close = ~(np.abs(sides[0] - sides[1]) > limits[0]).reshape(outputs.shape)
    expected = [Expected(outputs, is_close, (0, 0))]
    if spec := bundle.interface.results.get("scores"):
        scores = sides[0].reshape(len(tensors), -1).astype(spec.dtype)
        expected.append(Expected(scores, ~np.isfinite(scores), limits))
    return expected


def _write_vectors(tensors: np.ndarray, expected: list[Expected], folder: Path) -> None:
    data = bytearray(tensors.tobytes())

    def place(array: np.ndarray) -> int:
        data.extend(bytes(-len(data) % 8))
        start = len(data)
        data.extend(array.tobytes())
        return start

    rows = []
    for vector in range(len(tensors)):
        for entry, each in enumerate(expected):
            open_cells = np.packbits(each.open_cells[vector], axis=None, bitorder="little")
            fields = vector, entry, 1, place(each.values[vector]), place(open_cells), *each.limits
            rows.append(f"{{{', '.join(map(repr, fields))}}}")
    (folder / "vectors.bin").write_bytes(data)
    (folder / "expected.h").write_text(
        f"#define VECTORS {len(tensors)}\n"
        f"static const Expected expected[] = {{{', '.join(rows)}}};\n"
    )
