"""This machine's fastest multiplying and reading, measured with tiny loops in a target's code."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import perf_counter

import numpy as np
import tvm
from tvm import tirx
from tvm.script.ir_builder import IRBuilder
from tvm.tirx.script import builder as T

from tvmseg.compiler.machine import Machine
from tvmseg.runtime.build_log import Operands
from tvmseg.target import Target

TRIALS = 60
TRIAL_SECONDS = 0.0005
"""Short enough that some trial is not interrupted, even on a busy machine."""
READ_CHAINS = 4
X86_MULTIPLIES = {
    "int16": {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"},
    "int8": {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"},
}

Step = Callable[[tirx.Expr, tirx.Expr], tirx.Expr]


def multiplies_per_second(machine: Machine, operands: Operands, threads: int) -> float:
    function, multiplies = multiply_loop(machine.target, operands)
    # As floats these are 0.5, so that no sum is ever a slow subnormal.
    words = np.full(int(function.params[0].ty.shape[0]), 0.5, np.float32).view(np.int32)
    return multiplies * _rounds_per_second(function, machine, words, threads)


def bytes_per_second(machine: Machine, working_set: int, threads: int) -> float:
    """Of reading so many bytes again and again, each thread its own part."""
    lanes = machine.target.vector_bytes // 4
    steps = max(1, working_set // threads // (4 * lanes * READ_CHAINS))
    words = np.ones(steps * READ_CHAINS * lanes, np.int32)

    def add_all(data: tirx.Buffer, sums: tirx.Buffer) -> None:
        with T.serial(steps) as step:
            for chain in range(READ_CHAINS):
                vector = data[T.ramp((step * READ_CHAINS + chain) * lanes, 1, lanes)]
                T.buffer_store(sums, sums[chain] + vector, [chain])

    function = _loop(words.size, READ_CHAINS, lanes, add_all)
    return words.nbytes * _rounds_per_second(function, machine, words, threads)


def multiply_loop(target: Target, operands: Operands) -> tuple[tirx.PrimFunc, int]:
    """Independent chains of the widest multiply, in registers; and the multiplies of one round."""
    lanes, chains = target.vector_bytes // 4, target.vector_registers * 3 // 4
    step, multiplies = _widest_multiply(target, operands)

    def multiply_all(data: tirx.Buffer, sums: tirx.Buffer) -> None:
        factor = data[T.ramp(0, 1, lanes)]
        for chain in range(chains):
            T.buffer_store(sums, step(sums[chain], factor), [chain])

    return _loop(chains * lanes, chains, lanes, multiply_all), chains * multiplies


def _widest_multiply(target: Target, operands: Operands) -> tuple[Step, int]:
    """From two vectors of words to one, in one instruction; and its multiplies."""
    lanes = target.vector_bytes // 4
    count = target.vector_bytes // np.dtype(operands).itemsize
    words, whole = f"int32x{lanes}", f"{operands}x{count}"
    wider = f"int{16 * np.dtype(operands).itemsize}x{count // 2}"

    def call(name: str, result: str, *vectors: tirx.Expr) -> tirx.Expr:
        return T.reinterpret(words, T.call_llvm_pure_intrin(result, f"llvm.{name}", *vectors))

    def view(vector: tirx.Expr) -> tirx.Expr:
        return T.reinterpret(whole, vector)

    def half(vector: tirx.Expr) -> tirx.Expr:
        return tirx.Shuffle([view(vector)], [*range(count // 2)])

    if operands == "float32":
        return lambda a, b: call("fma", whole, view(b), view(b), view(a)), count
    if target.architecture == "x86_64":
        # VNNI's instructions add as well, but do no more multiplies than these.
        name = X86_MULTIPLIES[operands][target.vector_bytes]
        return lambda a, b: call(f"x86.{name}", wider, view(a), view(b)), count
    if operands == "int8" and "+dotprod" in target.features:
        return lambda a, b: call("aarch64.neon.sdot", words, a, view(b), view(b)), count
    return lambda a, b: call("aarch64.neon.smull", wider, half(a), half(b)), count // 2


def _loop(
    words: int, chains: int, lanes: int, one_round: Callable[[tirx.Buffer, tirx.Buffer], None]
) -> tirx.PrimFunc:
    """`loop(data, out, rounds)`. The sums start from `data`, so LLVM cannot merge them."""
    with IRBuilder() as builder, T.prim_func(s_tir=True):
        T.func_attr({"global_symbol": "loop", "tirx.noalias": True})
        data = T.arg("data", T.buffer((words,), "int32"))
        out = T.arg("out", T.buffer((chains * lanes,), "int32"))
        rounds = T.arg("rounds", T.int32())
        sums = T.alloc_buffer((chains,), f"int32x{lanes}", scope="local")
        for chain in range(chains):
            T.buffer_store(sums, data[T.ramp(chain * lanes, 1, lanes)], [chain])
        with T.serial(rounds):
            one_round(data, sums)
        for chain in range(chains):
            T.buffer_store(out, sums[chain], [T.ramp(chain * lanes, 1, lanes)])
    return builder.get()


def _rounds_per_second(
    function: tirx.PrimFunc, machine: Machine, words: np.ndarray, threads: int
) -> float:
    """The best of several trials, over all the threads together."""
    loop = tirx.build(function, machine.tvm_target())["loop"]
    out = np.zeros(int(function.params[1].ty.shape[0]), np.int32)
    calls = [partial(loop, *map(tvm.runtime.tensor, (words, out))) for _ in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        rounds = 2  # The first round may find other data in the cache.
        while min(_seconds(pool, calls[:1], rounds) for _ in range(3)) < TRIAL_SECONDS:
            rounds *= 2
        return threads * rounds / min(_seconds(pool, calls, rounds) for _ in range(TRIALS))


def _seconds(
    pool: ThreadPoolExecutor, calls: Sequence[Callable[[int], None]], rounds: int
) -> float:
    def span(call: Callable[[int], None]) -> tuple[float, float]:
        start = perf_counter()
        call(rounds)
        return start, perf_counter()

    starts, ends = zip(*pool.map(span, calls), strict=True)
    return max(ends) - min(starts)
