"""One network, written in the many ways that PyTorch users write it, for tensors of any rank."""

import warnings
from dataclasses import dataclass, fields
from functools import reduce
from itertools import pairwise
from math import prod
from string import ascii_lowercase

import numpy as np
import torch
from graphs import along, dct
from torch import nn
from torch.nn import functional as F


@dataclass
class Network:
    """Float64 arrays. A basis of None leaves its axis alone, as for channels."""

    shape: tuple
    bases: list
    kept_in: np.ndarray
    kept_out: np.ndarray
    """Ascending flat indices, as a boolean mask would give them."""
    layers: list
    """Of ([inputs, outputs], bias)."""
    threshold: float = 0.0

    @property
    def matrices(self):
        pairs = zip(self.shape, self.bases, strict=True)
        return [np.eye(length) if basis is None else basis for length, basis in pairs]

    def coefficients(self, inputs):
        spectra = along(np.asarray(inputs, np.float64), self.matrices)
        return spectra.reshape(len(inputs), -1)[:, self.kept_in]

    def scores(self, inputs):
        values = self.coefficients(inputs)
        for number, (weight, bias) in enumerate(self.layers):
            values = (np.maximum(values, 0) if number else values) @ weight + bias
        spectra = np.zeros((len(inputs), prod(self.shape)))
        spectra[:, self.kept_out] = values
        return along(spectra.reshape(-1, *self.shape), [matrix.T for matrix in self.matrices])


def low_frequencies(shape, c, random, mask="ragged"):
    shares = [k / n for k, n in zip(np.indices(shape), shape, strict=True)]
    radius = {
        "ragged": np.sqrt(sum(s**2 for s in shares)) * random.uniform(1, 1.5, shape),
        "square": np.max(shares, axis=0),
        "scattered": random.random(shape),
    }[mask].ravel()
    kept = np.argsort(radius)[:c]
    return np.flatnonzero(radius <= radius[kept].max()) if mask == "square" else np.sort(kept)


def network(shape, c, *, c_out=None, hidden=None, mask="ragged", basis=dct, channels=None, seed=0):
    """With random weights. `channels` is the axis that is not transformed, if any."""
    random = np.random.default_rng(seed)
    bases = [None if axis == channels else basis(n) for axis, n in enumerate(shape)]
    kept_in = low_frequencies(shape, c, random, mask)
    kept_out = kept_in if c_out is None else low_frequencies(shape, c_out, random, mask)
    widths = [len(kept_in), *([len(kept_in)] if hidden is None else hidden), len(kept_out)]
    layers = [
        (random.standard_normal((n, m)) / np.sqrt(n), random.standard_normal(m) / 10)
        for n, m in pairwise(widths)
    ]
    result = Network(tuple(shape), bases, kept_in, kept_out, layers)
    inputs = random.random((4, *shape))
    # Training, too, shrinks the weights of the large inputs.
    layers[0][0][...] /= np.maximum(np.abs(result.coefficients(inputs)).mean(axis=0), 1)[:, None]
    result.threshold = float(np.float32(np.quantile(result.scores(inputs), 0.9)))
    return result


def constant(array):
    array = np.array(array)
    return torch.from_numpy(array.astype(np.float32) if array.dtype.kind == "f" else array)


def each_axis(product):
    """From a way to multiply one axis by [after, before], a way to transform them all."""

    def transform(x, matrices):
        for axis, matrix in matrices.items():
            x = product(x, axis, matrix)
        return x

    return transform


def either_side(x, axis, matrix):
    if axis == x.ndim - 1:
        return x @ matrix.T
    return (matrix @ x.transpose(axis, -2)).transpose(axis, -2)


def gemm(x, axis, matrix):
    x = x.movedim(axis, x.ndim - 1)
    lines = torch.addmm(torch.zeros(len(matrix)), x.reshape(-1, len(matrix)), matrix.T)
    return lines.reshape(x.shape).movedim(x.ndim - 1, axis)


def einsum(x, matrices):
    axes = ascii_lowercase[: x.ndim]
    terms = [axes[axis].upper() + axes[axis] for axis in matrices]
    result = "".join(name.upper() if n in matrices else name for n, name in enumerate(axes))
    first, *others = matrices.values()
    return torch.einsum(f"{','.join([terms[0], axes, *terms[1:]])}->{result}", first, x, *others)


def tensordot(x, axis, matrix):
    return torch.tensordot(matrix, x, ([1], [axis])).movedim(0, axis)


TRANSFORMS = {
    "either_side": each_axis(either_side),
    "last_axis_first": lambda x, m: each_axis(either_side)(x, dict(reversed(m.items()))),
    "linear": each_axis(lambda x, axis, m: F.linear(x.transpose(axis, -1), m).transpose(axis, -1)),
    "gemm": each_axis(gemm),
    "einsum": einsum,
    "einsum_each": each_axis(lambda x, axis, matrix: einsum(x, {axis: matrix})),
    "tensordot": each_axis(tensordot),
}


class Mask:
    """The kept frequencies, in each form that a gather or a scatter may want."""

    def __init__(self, shape, kept):
        coordinates = np.unravel_index(kept, shape)
        self.shape, self.cells, self.flat = shape, prod(shape), constant(kept)
        self.coordinates = (slice(None), *map(constant, coordinates))
        self.negative = constant(kept - self.cells)
        self.bitmap = constant(np.isin(np.arange(self.cells), kept).reshape(shape))
        self.box = tuple(int(each.max()) + 1 for each in coordinates)
        self.corner = (slice(None), *map(slice, self.box))
        self.in_box = constant(np.ravel_multi_index(coordinates, self.box))
        self.fills_box = len(kept) == prod(self.box)

    def matrix(self):
        return constant(np.float32(self.flat.numpy()[:, None] == np.arange(self.cells)))

    def sliced(self, spectrum):
        corner = spectrum[self.corner].flatten(1)
        return corner if self.fills_box else corner[:, self.in_box]

    def boxed(self, values):
        if not self.fills_box:
            values = values.new_zeros(values.shape[0], prod(self.box)).index_copy(
                1, self.in_box, values
            )
        return values.reshape(-1, *self.box)

    def zeros(self, values, *shape):
        return values.new_zeros(values.shape[0], *(shape or (self.cells,)))

    def each_item(self, values):
        return self.flat.expand(values.shape[0], -1)


GATHERS = {
    "index_select": lambda s, mask: s.flatten(1).index_select(1, mask.flat),
    "gather": lambda s, mask: s.flatten(1).gather(1, mask.each_item(s)),
    "coordinates": lambda s, mask: s[mask.coordinates],
    "boolean": lambda s, mask: s[:, mask.bitmap],
    "flat_boolean": lambda s, mask: s.flatten(1)[:, mask.bitmap.flatten()],
    "masked_select": lambda s, mask: s.masked_select(mask.bitmap).reshape(-1, len(mask.flat)),
    "slices": lambda s, mask: mask.sliced(s),
    "negative": lambda s, mask: s.flatten(1)[:, mask.negative],
    "matrix": lambda s, mask: F.linear(s.flatten(1), mask.selection),
    "multiplied": lambda s, mask: (s * mask.bitmap).flatten(1)[:, mask.flat],
}


def assigned(zeros, index, values):
    zeros[index] = values
    return zeros


def padded(values, mask):
    after = [(0, n - kept) for n, kept in zip(mask.shape, mask.box, strict=True)]
    return F.pad(mask.boxed(values), [side for pair in reversed(after) for side in pair])


def concatenated(values, mask):
    x = mask.boxed(values)
    for axis, (length, kept) in enumerate(zip(mask.shape, mask.box, strict=True), start=1):
        if length > kept:
            zeros = x.new_zeros(*x.shape[:axis], length - kept, *x.shape[axis + 1 :])
            x = torch.cat([x, zeros], axis)
    return x


ALL = slice(None)
SCATTERS = {
    "scatter": lambda v, mask: mask.zeros(v).scatter(1, mask.each_item(v), v),
    "scatter_add": lambda v, mask: mask.zeros(v).scatter_add(1, mask.each_item(v), v),
    "index_copy": lambda v, mask: mask.zeros(v).index_copy(1, mask.flat, v),
    "coordinates": lambda v, mask: assigned(mask.zeros(v, *mask.shape), mask.coordinates, v),
    "boolean": lambda v, mask: assigned(mask.zeros(v, *mask.shape), (ALL, mask.bitmap), v),
    "flat_boolean": lambda v, mask: assigned(mask.zeros(v), (ALL, mask.bitmap.flatten()), v),
    "masked_scatter": lambda v, mask: mask.zeros(v, *mask.shape).masked_scatter(mask.bitmap, v),
    "negative": lambda v, mask: assigned(mask.zeros(v), (ALL, mask.negative), v),
    "slices": lambda v, mask: assigned(mask.zeros(v, *mask.shape), mask.corner, mask.boxed(v)),
    "pad": padded,
    "cat": concatenated,
    "matrix": lambda v, mask: v @ mask.selection,
}
SCALINGS = (
    *("none", "unnormalised", "per_axis", "centred", "mean_image"),
    *("standardised", "batch_norm", "scores"),
)
ENDINGS = {
    "greater": lambda s, t: s > t,
    "mirrored": lambda s, t: torch.tensor(t) <= s,
    "negated": lambda s, t: -s < -t,
    "sigmoid": lambda s, t: torch.sigmoid(s - t) > 0.5,
    "bytes": lambda s, t: (s > t).to(torch.uint8),
    "scores": lambda s, t: s,
    "both": lambda s, t: (s > t, s),
}


@dataclass(frozen=True)
class Spelling:
    transform: str = "either_side"
    gather: str = "index_select"
    scatter: str = "scatter"
    scaling: str = "none"
    ending: str = "greater"
    dynamo: bool = False
    opset: int = 18
    symbolic_batch: bool = False
    external_data: bool = False

    def __str__(self):
        changed = (f for f in fields(self) if getattr(self, f.name) != f.default)
        return ",".join(f"{f.name}={getattr(self, f.name)}" for f in changed) or "plain"


def one_change_each():
    """Every spelling of each part, with the other parts plain."""
    parts = {"transform": TRANSFORMS, "gather": GATHERS, "scatter": SCATTERS}
    parts |= {"scaling": SCALINGS, "ending": ENDINGS, "opset": range(13, 21)}
    parts |= {"symbolic_batch": [True], "external_data": [True]}
    return list({Spelling(**{part: v}): None for part, values in parts.items() for v in values})


class Module(nn.Module):
    """Whatever a scaling does, the layers undo: every spelling is the same function."""

    def __init__(self, net, spelling):
        super().__init__()
        self.spelling, self.shape, self.threshold = spelling, net.shape, net.threshold
        self.masks = Mask(net.shape, net.kept_in), Mask(net.shape, net.kept_out)
        for mask, form in zip(self.masks, (spelling.gather, spelling.scatter), strict=True):
            mask.selection = mask.matrix() if form == "matrix" else None
        random, scaling = np.random.default_rng(1), spelling.scaling
        layers = [[weight.copy(), bias.copy()] for weight, bias in net.layers]
        first, last = layers[0], layers[-1]
        bases = {axis: b for axis, b in enumerate(net.bases, start=1) if b is not None}
        self.before = self.spectral = self.compressed = self.expanded = self.after = lambda x: x
        self.factors = {}

        if scaling in ("unnormalised", "per_axis"):
            sizes = {axis: np.abs(basis).max(axis=1) / 2 for axis, basis in bases.items()}
            bases = {axis: basis / sizes[axis][:, None] for axis, basis in bases.items()}
            rank = len(net.shape)
            sizes = {a: size.reshape(-1, *[1] * (rank - a)) for a, size in sizes.items()}
            factors = [reduce(np.multiply, sizes.values())]
            factors = list(map(constant, sizes.values() if scaling == "per_axis" else factors))
            self.spectral = lambda x: reduce(torch.mul, factors, x)
        if scaling in ("centred", "mean_image"):
            mean = 0.5 if scaling == "centred" else random.uniform(0.4, 0.6, net.shape)
            first[1] += net.coefficients(np.broadcast_to(mean, (1, *net.shape)))[0] @ first[0]
            first[0] /= 4
            centre = mean if scaling == "centred" else constant(mean)
            self.before = lambda x: (x - centre) / 0.25
        if scaling in ("standardised", "batch_norm"):
            mean = net.coefficients(np.full((1, *net.shape), 0.5))[0]
            spread = random.uniform(0.5, 2, len(mean))
            first[1] += mean @ first[0]
            first[0] *= spread[:, None]
            self.norm = nn.BatchNorm1d(len(mean), eps=1e-12)
            self.norm.running_mean, self.norm.running_var = constant(mean), constant(spread**2)
            shift, scale = constant(mean), constant(spread)
            self.compressed = (lambda v: self.norm(v)) if scaling == "batch_norm" else None
            self.compressed = self.compressed or (lambda v: (v - shift) / scale)
            offset, size = random.uniform(-1, 1, len(last[1])), random.uniform(1, 2, len(last[1]))
            last[0], last[1] = last[0] / size, (last[1] - offset) / size
            out_shift, out_scale = constant(offset), constant(size)
            self.expanded = lambda v: v * out_scale + out_shift
        if scaling == "scores":
            last[0], last[1] = last[0] * 8, last[1] * 8
            self.after = lambda s: s / 8

        self.bases = {axis: constant(basis) for axis, basis in bases.items()}
        self.inverses = {axis: constant(basis.T) for axis, basis in bases.items()}
        self.dense = nn.Sequential()
        for weight, bias in layers:
            layer = nn.Linear(*weight.shape)
            layer.weight.data, layer.bias.data = constant(weight.T), constant(bias)
            self.dense.extend([nn.ReLU(), layer][not self.dense :])

    def forward(self, x):
        spelling, transform = self.spelling, TRANSFORMS[self.spelling.transform]
        spectrum = self.spectral(transform(self.before(x), self.bases))
        values = self.compressed(GATHERS[spelling.gather](spectrum, self.masks[0]))
        spectrum = SCATTERS[spelling.scatter](self.expanded(self.dense(values)), self.masks[1])
        scores = transform(self.spectral(spectrum.reshape(-1, *self.shape)), self.inverses)
        return ENDINGS[spelling.ending](self.after(scores), self.threshold)


def export(net, spelling, path):
    """Write the ONNX file at `path`, as that exporter does."""
    import onnx

    batch = torch.zeros(1 + spelling.symbolic_batch, *net.shape)
    options = {"opset_version": spelling.opset, "dynamo": spelling.dynamo, "verbose": False}
    if spelling.dynamo:
        options["external_data"] = spelling.external_data
        options["dynamic_shapes"] = ({0: "batch"},) if spelling.symbolic_batch else None
    elif spelling.symbolic_batch:
        options["dynamic_axes"] = {"x": {0: "batch"}}
    with warnings.catch_warnings(action="ignore"):
        module = Module(net, spelling).eval()
        torch.onnx.export(module, (batch,), path, input_names=["x"], **options)
    if spelling.external_data and not spelling.dynamo:
        onnx.save(onnx.load(path), path, save_as_external_data=True, location=f"{path.name}.data")
    return path
