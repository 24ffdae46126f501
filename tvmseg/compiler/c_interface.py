"""Writes model.h, and the C that stands between its functions and the kernels."""

from math import isfinite
from pathlib import Path

import numpy as np

from tvmseg.compiler.instruction_sets import needs_of
from tvmseg.compiler.machine import Machine
from tvmseg.runtime.c_source import c_shape, c_string, c_type, fill, write_entries
from tvmseg.runtime.interface import (
    MESSAGE_BYTES,
    NOT_FINITE,
    WORKSPACE_ALIGNMENT,
    Interface,
    Status,
)
from tvmseg.runtime.manifest import Manifest

TEMPLATES = Path(__file__).parent / "templates"


def write_c(
    manifest: Manifest, interface: Interface, machine: Machine, fingerprint: str, folder: Path
) -> None:
    prefix, macro = manifest.prefix, manifest.prefix.upper()
    declarations, aliases, entries = [], [], []
    for entry in interface.results:
        name, tensors = f"{prefix}_{entry}", interface.arguments(entry)
        parameters = "const " + ", ".join(f"{c_type(t)} *{label}" for label, t in tensors.items())
        spans = ", ".join(f"SPAN({label}, {tensor.bytes})" for label, tensor in tensors.items())
        declarations.append(f"int {name}({parameters}, void *workspace);")
        aliases.append(f"int {name}_{fingerprint}({parameters}, void *workspace);")
        aliases.append(f"#define {name}(...) {name}_{fingerprint}(__VA_ARGS__)")
        entries.append(f"ENTRY({name}, ({parameters}), ({', '.join(tensors)}), ({spans}))")
    fields = {
        "fingerprint": fingerprint,
        "alignment": WORKSPACE_ALIGNMENT,
        "not_finite": c_string(NOT_FINITE),
        "constants": "\n\n".join(
            "\n".join(f"#define {macro}_{key} {value}" for key, value in group.items())
            for group in _constants(manifest, interface)
        ),
        "statuses": "\n".join(f"#define {macro}_{each.name} {each.value}" for each in Status),
        "declarations": "\n".join(declarations),
        "aliases": "\n".join(aliases),
        "entries": "\n".join(entries),
        "needs": " ".join(f'NEED("{need.name}", {need.is_present})' for need in needs_of(machine)),
        "exports": "\n".join(f"EXPORT({entry})" for entry in interface.results),
    }
    for template in TEMPLATES.glob("*.[ch]"):
        fill(template, prefix, fields, folder)
    write_entries(interface, prefix, folder)


def _constants(manifest: Manifest, interface: Interface) -> list[dict[str, object]]:
    general: dict[str, object] = {
        "TARGET": c_string(manifest.target.name, limit=60),
        "WORKSPACE_BYTES": manifest.workspace_bytes,
        "WORKSPACE_ALIGNMENT": WORKSPACE_ALIGNMENT,
        "MESSAGE_BYTES": MESSAGE_BYTES,
    }
    if manifest.threshold is not None and isfinite(manifest.threshold):
        general["THRESHOLD"] = f"({manifest.threshold:.9e}f)"
    groups = [general]
    tensors = interface.arguments("run") | ({"scores": manifest.scores} if manifest.scores else {})
    for label, tensor in tensors.items():
        facts = {
            "NAME": c_string(tensor.name),
            "TYPE": c_type(tensor),
            "DTYPE": c_string(tensor.dtype),
            "RANK": len(tensor.shape),
            "SHAPE": c_shape(tensor),
            "ELEMENTS": tensor.elements,
            "BYTES": tensor.bytes,
            "ALIGNMENT": np.dtype(tensor.dtype).itemsize,
        }
        groups.append({f"{label.upper()}_{key}": value for key, value in facts.items()})
    return groups
