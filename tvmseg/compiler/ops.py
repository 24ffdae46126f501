"""The Relax operators that the passes add, each with a typed view of its call.

Every operator reads one contiguous tensor and brings its own view of the shape, so a reshape
between two of them costs nothing.
"""

from dataclasses import dataclass, fields
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
import tvm
from tvm import relax

from tvmseg.choices import Site
from tvmseg.compiler.axis_order import Axis, cheapest_order, multiplies_in
from tvmseg.compiler.folding import band_multiplies

Shape = tuple[int, ...]
TVM_ALIGNMENT = 64
ZERO = -1
"""In a `Select`, the index of an element that is known to be zero."""
SITE = "tvmseg.site"
"""The attribute in which a kernel keeps its operator's `site`."""


def site_of(kernel: tvm.tirx.PrimFunc) -> Site | None:
    return Site.model_validate_json(str(kernel.attrs[SITE])) if SITE in kernel.attrs else None


def shape_of(tensor: relax.Expr) -> Shape:
    return tuple(int(length) for length in tensor.ty.shape)


def dtype_of(tensor: relax.Expr) -> str:
    return str(tensor.ty.dtype)


def array_of(expr: relax.Expr) -> np.ndarray | None:
    """The value of a constant, in its own memory: never write to it. None for anything else."""
    return np.from_dlpack(expr.value) if isinstance(expr, tvm.ir.GenericConst) else None


def constant(array: np.ndarray) -> relax.Expr:
    """It shares the array's memory where TVM's kernels could read that, as `array_of` gives it."""
    is_usable = array.flags.carray and array.ctypes.data % TVM_ALIGNMENT == 0
    tensor = tvm.runtime.from_dlpack(array) if is_usable else tvm.runtime.tensor(array)
    return relax.const(tensor, array.dtype.name)


def operator_name(expr: relax.Expr) -> str:
    is_operator = isinstance(expr, relax.Call) and isinstance(expr.op, tvm.ir.Op)
    return expr.op.name if is_operator else ""


def positions(shape: Shape) -> np.ndarray:
    """Each element's own flat index."""
    return np.arange(prod(shape), dtype=np.int32).reshape(shape)


def permutes(index: np.ndarray, size: int) -> bool:
    """Whether `index` reads each of `size` elements exactly once."""
    fits = index.size == size and index.min() != ZERO
    return bool(fits and np.bincount(index.ravel(), minlength=size).all())


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    """Array fields become constant arguments of the call, and other fields its attributes."""

    name: ClassVar[str]
    kinds: ClassVar[dict[str, type["Op"]]] = {}

    data: relax.Expr
    site: Site | None = None
    """Once tuning has had its say."""

    def __init_subclass__(cls) -> None:
        cls.name = f"tvmseg.{cls.__name__.lower()}"
        cls.kinds[cls.name] = cls
        tvm.ir.register_op_attr(cls.name, "FPurity", True)
        tvm.ir.register_op_attr(cls.name, "FInferType", lambda call, _: call.ty_args[0])

    @property
    def out_shape(self) -> Shape:
        raise NotImplementedError

    @property
    def out_dtype(self) -> str:
        return "float32"

    @property
    def multiplies(self) -> int:
        return 0

    def to_call(self) -> relax.Call:
        args = [self.data]

        def encode(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                args.append(constant(value))
                return f"arg{len(args) - 1}"
            if isinstance(value, Site):
                return value.model_dump_json(exclude_defaults=True)
            return [encode(item) for item in value] if isinstance(value, tuple) else value

        attrs = {field.name: encode(getattr(self, field.name)) for field in fields(self)[1:]}
        result = relax.TensorType(self.out_shape, self.out_dtype)
        return relax.Call(tvm.ir.Op.get(self.name), args, attrs, ty_args=[result])

    @classmethod
    def match(cls, call: relax.Expr) -> Self | None:
        """The view of `call`, if it is an operator of this class."""
        kind = cls.kinds.get(operator_name(call))
        if kind is None or not issubclass(kind, cls):
            return None

        def decode(value: Any) -> Any:
            if isinstance(value, str) and value.startswith("{"):
                return Site.model_validate_json(value)
            if isinstance(value, str):
                return array_of(call.args[int(value.removeprefix("arg"))])
            return tuple(map(decode, value)) if isinstance(value, tvm.ir.Array) else value

        return kind(data=call.args[0], **{key: decode(value) for key, value in call.attrs.items()})


@dataclass(frozen=True, eq=False, kw_only=True)
class Select(Op):
    """Any constant gather, scatter into zeros, slice, transpose or reshape."""

    index: np.ndarray
    """For each output element, its flat index in `data`, or ZERO."""

    @property
    def out_shape(self) -> Shape:
        return self.index.shape

    @property
    def out_dtype(self) -> str:
        return dtype_of(self.data)

    @property
    def is_reshape(self) -> bool:
        size = prod(shape_of(self.data))
        return self.index.size == size and np.array_equal(self.index.ravel(), positions((size,)))

    @property
    def is_permutation(self) -> bool:
        return permutes(self.index, prod(shape_of(self.data)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Transform(Op):
    """A separable linear map: one constant matrix along each of some axes."""

    shape: Shape
    matrices: tuple[np.ndarray | None, ...]
    """For each axis, [outputs, inputs], or None if the axis is left alone."""
    bands: tuple[Shape, ...] = ()
    """Once folded: for each axis, how many frequencies each band has (see `folding.py`)."""
    inverse: bool = False
    """Whether the frequencies are the inputs, rather than the outputs."""

    @property
    def axes(self) -> dict[int, np.ndarray]:
        return {axis: matrix for axis, matrix in enumerate(self.matrices) if matrix is not None}

    @property
    def out_shape(self) -> Shape:
        return tuple(
            length if matrix is None else len(matrix)
            for length, matrix in zip(self.shape, self.matrices, strict=True)
        )

    @property
    def is_dense(self) -> bool:
        """Whether it is a dense layer: one product, along the contiguous axis."""
        return len(self.axes) == 1 and prod(self.shape[max(self.axes) + 1 :]) == 1

    def apply(self, values: np.ndarray) -> np.ndarray:
        for axis, matrix in self.axes.items():
            values = np.moveaxis(np.tensordot(matrix, values, axes=(1, axis)), 0, axis)
        return values

    @property
    def axis_costs(self) -> list[Axis]:
        costs = []
        for number, matrix in self.axes.items():
            frequencies, cells = matrix.shape[:: -1 if self.inverse else 1]
            per_line = band_multiplies(self.bands[number], cells) if self.bands else matrix.size
            costs.append(Axis(number, cells, frequencies, per_line, number == len(self.shape) - 1))
        return costs

    @property
    def multiplies(self) -> int:
        cells = prod(self.out_shape if self.inverse else self.shape)
        return sum(multiplies_in(cheapest_order(self.axis_costs), cells))


@dataclass(frozen=True, eq=False, kw_only=True)
class Contract(Op):
    """One axis of a `Transform`: [outer, inputs, inner] to [outer, outputs, inner]."""

    outer: int
    inner: int
    matrix: np.ndarray
    """[frequencies, cells], in both directions."""
    inverse: bool
    levels: int
    """How many times the cells are folded."""
    line_multiplies: int
    turns: bool = False
    """Whether the odd bands are turned as well (see `butterflies.py`)."""
    full: int = 0
    unknown: int | None = None
    """If `full` is set, the input is bytes, which are read as `Decode` reads them."""
    shift: np.ndarray | None = None
    """If set, it is added to the input first. Its three axes broadcast."""
    threshold: float | None = None
    """If set, the result is whether each output exceeds it."""
    skips: bool = False
    """Whether it leaves out the columns that cannot reach the threshold."""
    packs: bool = False
    """Whether the mask has eight cells to a byte."""
    bits: int = 0
    """In fixed point: of each value on the way, 16 or 32."""
    strip: int = 0
    block: int = 0
    """Once tiled: how many inner columns, and how many orbits, are worked on at a time."""

    @property
    def in_shape(self) -> Shape:
        return self.outer, self.matrix.shape[0 if self.inverse else 1], self.inner

    @property
    def out_shape(self) -> Shape:
        columns = self.inner // 8 if self.packs else self.inner
        return self.outer, self.matrix.shape[1 if self.inverse else 0], columns

    @property
    def out_dtype(self) -> str:
        return "float32" if self.threshold is None else "uint8" if self.packs else "bool"

    @property
    def multiplies(self) -> int:
        return self.outer * self.inner * self.line_multiplies


@dataclass(frozen=True, eq=False, kw_only=True)
class Transpose(Op):
    """[rows, columns] to [columns, rows], padded with copies of the last row or cut short."""

    rows: int
    columns: int
    out_rows: int
    out_columns: int

    @property
    def out_shape(self) -> Shape:
        return self.out_rows, self.out_columns


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(Op):
    """data.flat[index] @ weight + bias, then perhaps ReLU."""

    index: np.ndarray
    """[batch, inputs]."""
    weight: np.ndarray
    """[inputs, outputs]; once packed, in the order of reading."""
    bias: np.ndarray
    relu: bool = False
    skip_zeros: bool = False
    input_steps: np.ndarray | None = None
    output_steps: np.ndarray | None = None
    """Once rounded: one unit of weight[i, j] stands for input_steps[i] * output_steps[j]."""
    bits: int = 0
    """With integer weights: the inputs are scaled to at most 2**bits."""

    @property
    def out_shape(self) -> Shape:
        return len(self.index), len(self.bias)

    @property
    def multiplies(self) -> int:
        return self.index.size * len(self.bias)


@dataclass(frozen=True, eq=False, kw_only=True)
class NotFinite(Op):
    """1 if `data` holds NaN or infinity, and otherwise 0."""

    @property
    def out_shape(self) -> Shape:
        return (1,)

    @property
    def out_dtype(self) -> str:
        return "int32"
