"""Shows the spills and stalls in the innermost vector loops of an ARM bundle.

    python scripts/check_loops.py BUNDLE [--cpu cortex-a53]

It needs llvm-objdump and llvm-mca, and takes the newest on the PATH (Debian: llvm-19).
Spills and reloads are the stores and loads through the stack or frame pointer, so a small local
array counts too. A stalled cycle dispatches nothing. llvm-mca takes every load to hit the L1
cache, and runs both sides of a branch: such a loop is marked with *. LLVM has no model of
the Cortex-A7; `--cpu cortex-a57` still shows its spills.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.bundle import ARCHIVE, Bundle
from tvmseg.target import Target

ITERATIONS = 100
SAME_CORE = {"cortex-a76": "neoverse-n1"}
"""LLVM gives the A76 the A57's timings. Its newer releases model the N1, the A76 for servers."""

FUNCTION = re.compile(r"^[0-9a-f]+ <(.+)>:\n((?:.+\n)*)", re.MULTILINE)
LINE = re.compile(r"^ *([0-9a-f]+):\s+([a-z].*?)\s*(?:(?://|@ ).*)?$", re.MULTILINE)
ADDRESS = re.compile(r"0x([0-9a-f]+) <.*>")
BRANCH = re.compile(r"(b|b\.?(eq|ne|[cv][sc]|hs|lo|mi|pl|hi|ls|[gl][et])|[ct]bn?z)(\.w)?\s")
NEVER_FALLS_THROUGH = re.compile(r"(b|b\.w|br|bx)\s|ret|pop\s.*pc")
VECTOR = re.compile(r"\bv\d+\.\d+[bhsd]|^v\S+\s+q\d|^v\S+\.[isu]\d+\s+d\d")
MOVEMENT = re.compile(r"v?(ld|st|mov|mvn|fmov|dup|ins|ext|zip|uzp|trn|rev|tb[lx]|orr|swp)")
MULTIPLY = re.compile(r"\w*(mul|ml[as]|dot|fm[as]\.)")
SETS_FRAME = re.compile(r"(?:mov|add)\s+(x29|r11), sp")


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str

    @property
    def is_vector_arithmetic(self) -> bool:
        return bool(VECTOR.search(self.text)) and not MOVEMENT.match(self.text)


def run_llvm(tool: str, *arguments: str, text: str = "") -> str:
    found = [
        (int(match[1] or 0), path)
        for folder in os.get_exec_path()
        for path in Path(folder).glob(f"{tool}*")
        if (match := re.fullmatch(rf"{tool}(?:-(\d+))?", path.name))
    ]
    if not found:
        raise TvmsegError(f"{tool} is missing; install it with `sudo apt-get install llvm-19`")
    _, newest = max(found, key=lambda each: each[0])
    done = subprocess.run([newest, *arguments], input=text, capture_output=True, text=True)
    # llvm-mca goes on without an instruction that it cannot read.
    if done.returncode or "error:" in done.stderr:
        raise TvmsegError(f"{newest.name} failed: {first_line(done.stderr)}")
    return done.stdout


def disassemble(bundle: Bundle) -> Iterator[tuple[str, list[Instruction]]]:
    features = ",".join(bundle.manifest.target.features)
    with tempfile.NamedTemporaryFile() as archive:
        Path(archive.name).write_bytes(bundle.read(ARCHIVE))
        options = "-d", "--no-show-raw-insn", f"--mattr={features}"
        listing = run_llvm("llvm-objdump", *options, archive.name)
    for name, body in FUNCTION.findall(listing):
        yield name, [Instruction(int(address, 16), text) for address, text in LINE.findall(body)]


def control_flow(code: list[Instruction]) -> np.ndarray:
    """The [from, to] pairs of indices."""
    places = {each.address: index for index, each in enumerate(code)}
    edges = []
    for index, each in enumerate(code):
        if index + 1 < len(code) and not NEVER_FALLS_THROUGH.match(each.text):
            edges.append((index, index + 1))
        target = ADDRESS.search(each.text)
        if target and BRANCH.match(each.text) and int(target[1], 16) in places:
            edges.append((index, places[int(target[1], 16)]))
    return np.array(edges, int).reshape(-1, 2)


def vector_loops(code: list[Instruction], edges: np.ndarray) -> Iterator[list[Instruction]]:
    """A backward branch may only be the block layout's, so loops are found as cycles."""
    if not len(edges):
        return
    graph = csr_array((np.ones(len(edges)), edges.T), shape=(len(code), len(code)))
    labels = connected_components(graph, connection="strong")[1]
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        body = [code[index] for index in members]
        if any(each.is_vector_arithmetic for each in body):
            leaves, enters = (labels[edges] == label).T
            head = min(edges[enters & ~leaves, 1], default=members[0])
            # Without the ways back to its head, only the loops inside it are cycles.
            inner = edges[enters & leaves & (edges[:, 1] != head)]
            yield from [*vector_loops(code, inner)] or [body]


def simulate(loop: list[Instruction], target: Target, cpu: str) -> str:
    source = "loop:\n" + "\n".join(ADDRESS.sub("loop", each.text) for each in loop)
    machine = f"-mtriple={target.triple}", f"-mcpu={cpu}", f"-mattr={','.join(target.features)}"
    options = f"-iterations={ITERATIONS}", "-dispatch-stats", "-instruction-info=false"
    return run_llvm("llvm-mca", *machine, *options, text=source)


def describe(loop: list[Instruction], code: list[Instruction], report: str) -> list[str]:
    def figure(pattern: str) -> int:
        match = re.search(pattern + r"\s+(\d+)", report, re.MULTILINE)
        return int(match[1]) if match else 0

    frames = {match[1] for each in code if (match := SETS_FRAME.match(each.text))}
    on_stack = re.compile(rf"\[({'|'.join(['sp', *frames])})\b")
    stack = [each.text.removeprefix("v")[:2] for each in loop if on_stack.search(each.text)]
    multiplies = sum(each.is_vector_arithmetic and bool(MULTIPLY.match(each.text)) for each in loop)
    branches = sum(bool(BRANCH.match(each.text)) for each in loop)
    cycles = figure("^Total Cycles:")
    return [
        f"{loop[0].address:x}" + "*" * (branches > 1),
        *map(str, (len(loop), multiplies, stack.count("st"), stack.count("ld"))),
        f"{cycles / ITERATIONS:.1f}",
        f"{len(loop) * ITERATIONS / cycles:.2f}",
        f"{figure('^ 0,') / cycles:.0%}",
    ]


def main(path: str, cpu: str | None) -> None:
    bundle = Bundle.open(path)
    target = bundle.manifest.target
    if target.instruction_set != "neon":
        raise TvmsegError(f"{path} is for {target.name}; give a bundle for an ARM target")
    cpu = cpu or target.cpu
    table = Table("kernel", box=box.SIMPLE_HEAD, padding=0)
    for heading in "at", "instructions", "multiplies", "spills", "reloads", "cycles", "IPC":
        table.add_column(heading, justify="right")
    table.add_column("stalled", justify="right")
    for name, code in disassemble(bundle):
        for loop in sorted(vector_loops(code, control_flow(code)), key=lambda x: x[0].address):
            report = simulate(loop, target, SAME_CORE.get(cpu, cpu))
            table.add_row(name, *describe(loop, code, report))
            # LLVM silently lends one core's model to another; its units' names give that away.
            if unit := re.search(r"^\[0\S*\s+- (\w+?)Unit", report, re.MULTILINE):
                table.title = f"{cpu}, by LLVM's model of the {unit[1]}"
    Console(width=110).print(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bundle")
    parser.add_argument("--cpu", help="LLVM's name for it; by default the bundle's")
    arguments = parser.parse_args()
    try:
        main(arguments.bundle, arguments.cpu)
    except TvmsegError as error:
        sys.exit(str(error))
