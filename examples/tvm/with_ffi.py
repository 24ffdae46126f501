"""Runs a bundle with TVM's FFI alone: a few megabytes, and no compiler.

pip install apache-tvm-ffi==0.1.14.post1 numpy
python examples/tvm/with_ffi.py build/seg grid.npy mask.npy
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import tvm_ffi

if len(sys.argv) != 4:
    sys.exit("usage: with_ffi.py BUNDLE INPUT.npy OUTPUT.npy")
bundle, input_file, output_file = map(Path, sys.argv[1:])

manifest = json.loads((bundle / "manifest.json").read_text())
# TVM loads whatever it is given, even half a file.
checksum = hashlib.sha256((bundle / "model.so").read_bytes()).hexdigest()
if manifest["format"] != 1 or checksum != manifest["sha256"]["model.so"]:
    sys.exit("the bundle is damaged or of a newer format; copy or compile it again")

(source,), results = manifest["inputs"], manifest["outputs"]
# Given a bare file name, the system's loader would search its own folders instead.
module = tvm_ffi.load_module(str(bundle.absolute() / "model.so"))

# Arrays are passed in place, so they must be row-major and have the exact type and shape.
grid = np.array(np.load(input_file), np.float32, order="C", ndmin=len(source["shape"]))
outputs = [np.empty(result["shape"], result["dtype"]) for result in results]
module["run"](grid, *outputs)
np.save(output_file, outputs[manifest.get("main_output", 0)])
