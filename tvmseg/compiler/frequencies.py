"""Changes which frequencies a masked transform has, and keeps its mask in step."""

from dataclasses import dataclass, replace

import numpy as np
from tvm import relax

from tvmseg.compiler.ops import ZERO, Select, Shape, Transform, positions
from tvmseg.compiler.rewriting import Graph


@dataclass(frozen=True)
class MaskedTransform:
    """Select(Transform(x)), a gather of frequencies; or its inverse, Transform(Select(x))."""

    transform: Transform
    select: Select
    inverse: bool

    @staticmethod
    def match(graph: Graph, call: relax.Call) -> "MaskedTransform | None":
        if (select := Select.match(call)) and not select.is_reshape:
            transform = graph.producer(select.data, Transform)
            return MaskedTransform(transform, select, inverse=False) if transform else None
        if transform := Transform.match(call):
            select = graph.producer(transform.data, Select)
            if select and not select.is_reshape:
                return MaskedTransform(transform, select, inverse=True)
        return None

    @property
    def bases(self) -> dict[int, np.ndarray]:
        """For each transformed axis, [frequencies, cells]."""
        axes = self.transform.axes
        return {axis: matrix.T for axis, matrix in axes.items()} if self.inverse else axes

    @property
    def spectrum_shape(self) -> Shape:
        return self.transform.shape if self.inverse else self.transform.out_shape

    def live(self) -> np.ndarray:
        """Which elements of the spectrum are demanded (forward) or not known to be zero."""
        index = self.select.index
        if self.inverse:
            return (index != ZERO).reshape(self.spectrum_shape)
        return np.isin(positions(self.spectrum_shape), index)

    def emit(
        self, graph: Graph, kept: dict[int, np.ndarray], bands: tuple[Shape, ...] = ()
    ) -> relax.Expr:
        """Emit it with only the `kept` frequencies of each axis, in that order."""
        block = positions(self.spectrum_shape)
        matrices = list(self.transform.matrices)
        for axis, basis in self.bases.items():
            block = block.take(kept[axis], axis)
            matrices[axis] = basis[kept[axis]].T if self.inverse else basis[kept[axis]]
        changed = replace(
            self.transform, matrices=tuple(matrices), bands=bands, inverse=self.inverse
        )
        if self.inverse:
            spectrum = graph.select(self.transform.data, block)
            return graph.emit(replace(changed, data=spectrum, shape=block.shape))
        # The extra last element is the one that the index ZERO finds.
        moved_to = np.full(np.prod(self.spectrum_shape) + 1, ZERO, dtype=np.int32)
        moved_to[block] = positions(block.shape)
        return graph.select(graph.emit(changed), moved_to[self.select.index])
