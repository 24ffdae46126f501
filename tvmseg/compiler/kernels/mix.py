"""Multiplies a strip by a matrix that has only a few terms in each row."""

from collections.abc import Callable

import numpy as np
from tvm import tirx

from tvmseg.compiler.kernels.builder import UNROLLED, largest_divisor
from tvmseg.compiler.kernels.strips import Rows, Strip
from tvmseg.compiler.statements import Index

Write = Callable[[Index, Index, list[tirx.Expr]], None]
"""Takes a row, a column, and the vectors of a run from there."""


def mix(strip: Strip, matrix: np.ndarray, read: Rows, run: int, write: Write) -> None:
    code, do = strip.code, strip.do
    # Shorter rows are filled up with terms of zero.
    terms = max(1, int(np.count_nonzero(matrix, axis=1).max()))
    sources = np.argsort(matrix == 0, axis=1, kind="stable")[:, :terms]
    all_sources = code.constant("sources", sources.astype(np.int32))
    all_weights = do.factors("mix", np.take_along_axis(matrix, sources, axis=1))
    vectors = UNROLLED * 2 if code.machine.backend.has_vector_floats else UNROLLED
    vectors = code.machine.choices.mixed or vectors
    size = run * largest_divisor(strip.columns.width // run, vectors * do.lanes // run)
    with code.loop(len(matrix)) as row:
        rows = [code.let((all_sources + row * terms + n).load()) for n in range(terms)]
        weights = [do.factor(all_weights, row * terms, n) for n in range(terms)]

        def mixed(column: Index) -> tirx.Expr:
            total = do.multiply(read(rows[0], column), weights[0])
            for source, weight in zip(rows[1:], weights[1:], strict=True):
                total = do.add(total, read(source, column), weight)
            return total

        with strip.columns.steps(size) as left:
            results = [mixed(left + column) for column in range(0, size, do.lanes)]
            for start in range(0, size, run):
                write(row, left + start, results[start // do.lanes : (start + run) // do.lanes])
