"""The preparation alone as a library for this machine, for where there is no bundle yet."""

from pathlib import Path

from tvmseg.compiler.c_interface import LIMITS, STATUSES, TEMPLATES, defines
from tvmseg.compiler.linking import compile_c
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.preparation.code import preparation_code
from tvmseg.files import whole_file
from tvmseg.preprocessing import Preprocessing
from tvmseg.runtime.c_source import fill
from tvmseg.runtime.interface import DEFAULT_PREFIX, WORKSPACE_ALIGNMENT
from tvmseg.target import Target
from tvmseg.toolchain import zig


def build_library(preprocessing: Preprocessing, target: Target, out: Path) -> None:
    code = preparation_code(preprocessing, "float32", Machine.of(target), DEFAULT_PREFIX)
    assert code is not None
    macros = code.constants | STATUSES | {"WORKSPACE_ALIGNMENT": WORKSPACE_ALIGNMENT}
    header = "#include <stdint.h>", "#define tvmseg_check_processor() 0", defines("TVMSEG", macros)
    with whole_file(out) as staged:
        folder = staged.parent
        (folder / "model.h").write_text("\n".join(header) + "\n")
        fill(TEMPLATES / "prepare.c", DEFAULT_PREFIX, LIMITS, folder)
        compile_c("prepare", target, folder)
        code.module.write_to_file(str(folder / "kernels.o"), "o")
        zig("ld.lld", "-shared", "-o", staged.name, "prepare.o", "kernels.o", folder=folder)
