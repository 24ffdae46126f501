"""Fills in the C files that call a bundle's kernels."""

import re
from collections.abc import Mapping
from pathlib import Path
from string import Template

import numpy as np

from tvmseg.runtime.interface import DEFAULT_PREFIX, Interface, TensorSpec
from tvmseg.runtime.manifest import Manifest

ENTRIES = Path(__file__).with_name("entries.h")
THREAD_POOL = Path(__file__).with_name("thread_pool.c")
C_TYPES = {"bool": "uint8_t", "float16": "uint16_t", "float32": "float", "float64": "double"}
DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}


def c_type(tensor: TensorSpec) -> str:
    return C_TYPES.get(tensor.dtype, f"{tensor.dtype}_t")


def c_shape(tensor: TensorSpec) -> str:
    """C has no empty arrays, so a scalar's shape is written as one element."""
    return f"{{{', '.join(map(str, tensor.shape or (1,)))}}}"


def c_string(text: str, limit: int = 200) -> str:
    """A literal that holds `text`, or its start: no character of it can mean anything to C."""
    plain = b" _-.,;:()[]"
    spelled = (
        chr(byte) if bytes([byte]).isalnum() or byte in plain else f"\\{byte:03o}"
        for byte in text[:limit].encode(errors="replace")
    )
    return f'"{"".join(spelled)}"'


def fill(template: Path, prefix: str, fields: Mapping[str, object], folder: Path) -> None:
    """Templates are written with the default prefix, so that they read as plain C."""
    starts = {
        f"{DEFAULT_PREFIX}_": f"{prefix}_",
        f"{DEFAULT_PREFIX.upper()}_": f"{prefix.upper()}_",
    }
    text = re.sub("|".join(starts), lambda start: starts[start[0]], template.read_text())
    (folder / template.name).write_text(Template(text).substitute(fields))


def has_pool(manifest: Manifest) -> bool:
    """Whether our programs and model.so start threads. A DSP has none of Linux's."""
    return manifest.threads > 1 and manifest.target.architecture != "hexagon"


def write_entries(interface: Interface, manifest: Manifest, folder: Path) -> list[str]:
    """Write entries.h, the table through which a program calls any bundle, and the C files that
    it needs, whose names are returned."""
    prefix, definitions = manifest.prefix, []
    for entry in interface.results:
        tensors = [_tensor(*argument) for argument in interface.arguments(entry).items()]
        arguments = ", ".join(f"tensors[{number}]" for number in range(len(tensors)))
        definitions += [
            f"static int {entry}_call(void *const *tensors, void *workspace) {{",
            f"  RETURN_CALL({prefix}_{entry}, {arguments}, workspace);\n}}",
            f'static const Entry {entry}_entry = {{"{entry}", {entry}_call, {len(tensors)},',
            f"  (const Tensor[]){{{', '.join(tensors)}}}}};",
        ]
    fields = {
        "definitions": "\n".join(definitions),
        "table": ", ".join(f"&{entry}_entry" for entry in interface.results),
        "most_tensors": len(interface.arguments("run")),
        "refusal": interface.refusal[0].name,
        "invalid_byte": interface.invalid_byte or 0,
        "pool_threads": manifest.threads if has_pool(manifest) else 1,
    }
    sources = [THREAD_POOL] if has_pool(manifest) else []
    for template in (ENTRIES, *sources):
        fill(template, prefix, fields, folder)
    return [source.name for source in sources]


def _tensor(label: str, tensor: TensorSpec) -> str:
    dtype = np.dtype(tensor.dtype)
    fields = (
        *(c_string(label), c_string(tensor.dtype), c_string(str(tensor.shape))),
        *(DLPACK_CODES[dtype.kind], 8 * dtype.itemsize, len(tensor.shape)),
        *(f"(const int64_t[]){c_shape(tensor)}", tensor.bytes),
    )
    return f"{{{', '.join(map(str, fields))}}}"
