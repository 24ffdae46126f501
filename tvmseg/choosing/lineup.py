"""The models to compare, and labelled data that they were not trained on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import tvmseg
from tvmseg.data import Samples, read_samples, simulated_samples
from tvmseg.data.split import split_by_sequence
from tvmseg.errors import TvmsegError
from tvmseg.model.builtin import builtin_model
from tvmseg.model.limits import sizes_for
from tvmseg.onnx_file import read_model
from tvmseg.preprocessing import DEFAULT_GRID, GRID_SHAPE, Preprocessing
from tvmseg.reports.batching import read_for
from tvmseg.reports.reference import ReferenceModel
from tvmseg.target import Precision

SIMULATED_SCENES = 500
WEIGHT_BYTES: dict[Precision, int] = {"f32": 4, "f16": 2, "int8": 1}
TRAINED = "models"
"""The folder of the output that holds the models trained on the user's data."""

Paths = Sequence[str | Path]


@dataclass(frozen=True)
class Entrant:
    name: str
    file: Callable[[], Path]
    """Trains the model, if nobody has."""
    arguments: tuple[str, ...]
    """What names it to `tvmseg compile`."""
    c: int | None = None
    layers: int | None = None

    def least_bytes(self, precision: Precision) -> int:
        """Of the dense layers. Only compiling tells what a user's own graph keeps."""
        return (self.layers or 0) * (self.c or 0) ** 2 * WEIGHT_BYTES[precision]


@dataclass(frozen=True)
class Lineup:
    entrants: list[Entrant]
    description: str
    samples: Samples
    scored_on: str


def built_in(data: Paths, c: Sequence[int], layers: Sequence[int]) -> Lineup:
    def entrant(name: str, c: int, layers: int) -> Entrant:
        arguments = "--c", str(c), "--layers", str(layers)
        return Entrant(name, cache(partial(builtin_model, c, layers)), arguments, c, layers)

    samples = _labelled(data, DEFAULT_GRID)
    entrants = [entrant(*size) for size in _sizes(c, layers, GRID_SHAPE)]
    description = "the built-in models, trained on simulated LiDAR scenes"
    return Lineup(entrants, description, samples, _described(data, samples))


def trained(data: Paths, c: Sequence[int], layers: Sequence[int], work: Path, out: Path) -> Lineup:
    """The models are written under `work`, and will be moved to `out`."""

    def entrant(name: str, c: int, layers: int) -> Entrant:
        file = Path(TRAINED, f"{name}.onnx")

        @cache
        def train() -> Path:
            return Path(tvmseg.train(samples, c=c, layers=layers, out=work / file).model)

        return Entrant(name, train, (str(out / file),), c, layers)

    if not data:
        raise TvmsegError("there is no data to train on; give labelled data, or leave --train out")
    samples = read_samples(data)
    split = split_by_sequence(samples, seed=0)
    test = samples.only(split.test)
    entrants = [entrant(*size) for size in _sizes(c, layers, samples.preprocessing.shape)]
    description = f"models trained on {split.training.sum():,} of your samples"
    return Lineup(entrants, description, test, f"{len(test):,} of your samples, held out")


def own(data: Paths, files: Paths) -> Lineup:
    paths = list({Path(file).resolve(): Path(file) for file in files}.values())
    first, *others = inputs = [_scored_model(path).input for path in paths]
    if any(other.shape != first.shape for other in others):
        shapes = ", ".join(f"{p} {spec.shape}" for p, spec in zip(paths, inputs, strict=True))
        raise TvmsegError(f"the models' inputs differ ({shapes}); compare models of one shape")
    if len({read_for(str, first, path) for path in paths}) > 1:
        raise TvmsegError("the models prepare their inputs differently; compare models that agree")
    samples, _ = read_for(partial(_labelled, data), first, paths[0])
    names = [path.stem for path in paths]
    if len(set(names)) < len(names):
        names = [f"{name}-{number}" for number, name in enumerate(names, start=1)]
    entrants = [
        Entrant(name, partial(Path, path), (str(path),))
        for name, path in zip(names, paths, strict=True)
    ]
    return Lineup(entrants, "your models", samples, _described(data, samples))


def _sizes(
    c: Sequence[int], layers: Sequence[int], shape: tuple[int, ...]
) -> list[tuple[str, int, int]]:
    """Each name, c and depth, smallest first."""
    pairs = sizes_for(c, layers, shape)
    return [(f"c{kept}-layers{depth}", kept, depth) for kept, depth in pairs]


def _scored_model(path: Path) -> ReferenceModel:
    model = ReferenceModel(read_model(path))
    if "scores" not in model.results:
        raise TvmsegError(f"{path} does not end in a threshold; export it with one to score it")
    return model


def _labelled(data: Paths, preprocessing: Preprocessing) -> Samples:
    if data:
        return read_samples(data, preprocessing)
    if preprocessing.cell_size is None:
        shape = preprocessing.shape
        raise TvmsegError(f"no scenes of shape {shape} can be simulated; give labelled data")
    return simulated_samples(SIMULATED_SCENES, grid=preprocessing)


def _described(data: Paths, samples: Samples) -> str:
    return f"{len(samples):,} " + ("of your samples" if data else "held-out simulated LiDAR scenes")
