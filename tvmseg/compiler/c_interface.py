"""Writes model.h, and the C that stands between its functions and the kernels."""

from collections.abc import Mapping
from math import isfinite
from pathlib import Path

import numpy as np

from tvmseg.compiler.instruction_sets import needs_of
from tvmseg.compiler.machine import Machine
from tvmseg.preparation import settings
from tvmseg.runtime.c_source import c_shape, c_string, c_type, fill
from tvmseg.runtime.interface import (
    MESSAGE_BYTES,
    NOT_FINITE,
    PREPARATION_ERRORS,
    WORKSPACE_ALIGNMENT,
    Interface,
    Status,
    out_of_range,
)
from tvmseg.runtime.manifest import Manifest

TEMPLATES = Path(__file__).parent / "templates"
STATUSES = {status.name: status.value for status in Status}
LIMITS = {
    "max_points": settings.MAX_POINTS,
    "max_stride": settings.MAX_STRIDE,
    "max_side": settings.MAX_SIDE,
    "max_cells": settings.MAX_RESIZED_CELLS,
}


def write_c(
    manifest: Manifest,
    interface: Interface,
    machine: Machine,
    fingerprint: str,
    preparation: dict[str, object],
    folder: Path,
) -> None:
    prefix, macro = manifest.prefix, manifest.prefix.upper()
    variants = {"": "void *workspace"}
    if manifest.threads > 1:
        variants["_with"] = f"void *workspace, {prefix}_launch launch, void *context"
    declarations, aliases, entries = [], [], []
    for entry in interface.results:
        tensors = interface.arguments(entry)
        parameters = "const " + ", ".join(f"{c_type(t)} *{label}" for label, t in tensors.items())
        for suffix, rest in variants.items():
            name = f"{prefix}_{entry}{suffix}"
            declarations.append(f"int {name}({parameters}, {rest});")
            aliases.append(f"int {name}_{fingerprint}({parameters}, {rest});")
            aliases.append(f"#define {name}(...) {name}_{fingerprint}(__VA_ARGS__)")
        spans = ", ".join(f"SPAN({label}, {tensor.bytes})" for label, tensor in tensors.items())
        saved = ", ".join(f"SAVED({number})" for number in range(len(tensors)))
        lists = ", ".join(f"({each})" for each in (parameters, ", ".join(tensors), spans, saved))
        entries.append(f"ENTRY({prefix}_{entry}, {lists})")
    fields = {
        "fingerprint": fingerprint,
        "alignment": WORKSPACE_ALIGNMENT,
        "not_finite": c_string(NOT_FINITE),
        "out_of_range": c_string(out_of_range(interface.encoding)),
        "refusal": interface.refusal[0].name,
        "constants": "\n\n".join(
            defines(macro, group)
            for group in (*_constants(manifest, interface), preparation)
            if group
        ),
        "statuses": defines(macro, STATUSES),
        **{status.name.lower(): c_string(text) for status, text in PREPARATION_ERRORS.items()},
        **LIMITS,
        "declarations": "\n".join(declarations),
        "aliases": "\n".join(aliases),
        "entries": "\n".join(entries),
        "needs": " ".join(f'NEED("{need.name}", {need.is_present})' for need in needs_of(machine)),
        "exports": "\n".join(f"EXPORT({entry})" for entry in interface.results),
    }
    for template in TEMPLATES.glob("*.[ch]"):
        fill(template, prefix, fields, folder)


def defines(macro: str, constants: Mapping[str, object]) -> str:
    return "\n".join(f"#define {macro}_{key} {value}" for key, value in constants.items())


def _constants(manifest: Manifest, interface: Interface) -> list[dict[str, object]]:
    general: dict[str, object] = {
        "TARGET": c_string(manifest.target.name, limit=60),
        "WORKSPACE_BYTES": manifest.workspace_bytes,
        "WORKSPACE_ALIGNMENT": WORKSPACE_ALIGNMENT,
        "MESSAGE_BYTES": MESSAGE_BYTES,
        "INPUT_ENCODING": c_string(manifest.input_encoding),
        "MASK_ENCODING": c_string(manifest.mask_encoding),
        "BATCH": manifest.batch,
        "THREADS": manifest.threads,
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
