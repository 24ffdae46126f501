"""Processors, as their files in `targets/` describe them."""

import difflib
import platform
import tomllib
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tvmseg import host
from tvmseg.errors import TvmsegError, first_line, first_problem

Precision = Literal["f32", "f16", "int8"]
Word = Annotated[str, Field(pattern=r"^[\w.+-]+$")]

BUILT_IN = Path(__file__).parent / "target_files"
OTHER_NAMES = {
    "aarch64": "arm",
    "armv7": "cortex-a7",
    "avx2": "x86",
    "avx512": "x86-avx512",
    "cortex-a53": "arm",
    "hexagon-v68": "hexagon",
}


class Emulator(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    program: Annotated[str, Field(pattern=r"^qemu-[\w-]+$")]
    cpu: Word


class Target(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    name: str
    description: str = ""
    instruction_set: Word
    triple: Word
    cpu: Word
    features: tuple[Annotated[str, Field(pattern=r"^[+-][\w.-]+$")], ...] = ()
    cpu_flags: tuple[Word, ...] = ()
    """What /proc/cpuinfo lists on a processor that can run this target's code."""
    vector_bytes: Literal[16, 32, 64, 128]
    vector_registers: Annotated[int, Field(ge=8, le=64)]
    l1_kib: Annotated[int, Field(ge=1)]
    l2_kib: Annotated[int, Field(ge=1)] | None = None
    page_bytes: Literal[4096, 16384, 65536] = 4096
    precision: Precision = "f32"
    emulator: Emulator | None = None

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def missing_here(self) -> list[str]:
        """What this machine lacks to load the target's code; empty if it can."""
        return host.missing_here(self.triple, self.cpu_flags)

    def choose_precision(self, precision: str | None) -> Precision:
        for known in get_args(Precision):
            if known == (precision or self.precision).lower():
                return known
        *others, last = get_args(Precision)
        raise TvmsegError(
            f"there is no precision {precision!r}; choose {', '.join(others)} or {last}"
        )


def targets() -> list[Target]:
    """The built-in targets."""
    return sorted(map(_read, BUILT_IN.glob("*.toml")), key=lambda target: target.name)


def load_target(name: "str | Path | Target") -> Target:
    """The target called `name`: `host`, a built-in name, or the path of a target file."""
    if isinstance(name, Target):
        return name
    known = {target.name: target for target in targets()}
    spelled = str(name).strip().lower().replace("_", "-")
    spelled = OTHER_NAMES.get(spelled, spelled)
    if spelled == "host":
        return _host(list(known.values()))
    if spelled in known:
        return known[spelled]
    if Path(name).suffix.lower() == ".toml" or Path(name).is_file():
        return _read(Path(name))
    names = OTHER_NAMES | {each: each for each in ["host", *known]}
    near = [each for each in names if each.endswith(f"-{spelled}")]
    near += difflib.get_close_matches(spelled, names, n=1, cutoff=0.5)
    hint = f"did you mean {names[near[0]]!r}? " if near else ""
    raise TvmsegError(f"unknown target {str(name)!r}; {hint}`tvmseg targets` lists them")


def _host(candidates: list[Target]) -> Target:
    runnable = [target for target in candidates if not target.missing_here]
    if not runnable:
        raise TvmsegError(
            f"no built-in target runs on this {platform.machine()} processor; "
            "describe it in a target file and pass that as --target"
        )
    best = max(runnable, key=lambda target: len(target.cpu_flags))
    return best.model_copy(update={"name": "host", "description": f"This machine, as {best.name}"})


def _read(path: Path) -> Target:
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Target.model_validate({"name": path.stem} | fields)
    except ValidationError as error:
        problem = first_problem(error)
    except (OSError, ValueError) as error:
        problem = first_line(error)
    raise TvmsegError(f"cannot read the target file {path}: {problem}; see docs/targets.md")
