"""Runs a bundle with TVM, where tvmseg is not installed.

pip install apache-tvm==0.27.0.post1 apache-tvm-ffi==0.1.14.post1
python examples/tvm/with_tvm.py build/seg grid.npy mask.npy
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import tvm

if len(sys.argv) != 4:
    sys.exit("usage: with_tvm.py BUNDLE INPUT.npy OUTPUT.npy")
bundle, input_file, output_file = map(Path, sys.argv[1:])

manifest = json.loads((bundle / "manifest.json").read_text())
# TVM loads whatever it is given, even half a file.
checksum = hashlib.sha256((bundle / "model.so").read_bytes()).hexdigest()
if manifest["format"] != 1 or checksum != manifest["sha256"]["model.so"]:
    sys.exit("the bundle is damaged or of a newer format; copy or compile it again")

(source,), results = manifest["inputs"], manifest["outputs"]
module = tvm.runtime.load_module(str(bundle / "model.so"))

# Shapes are exact, so a lone grid gets its batch axis.
grid = tvm.runtime.tensor(np.array(np.load(input_file), np.float32, ndmin=len(source["shape"])))
outputs = [tvm.runtime.empty(result["shape"], result["dtype"]) for result in results]
module["run"](grid, *outputs)  # The caller owns the outputs, and may use them again.
np.save(output_file, outputs[manifest.get("main_output", 0)].numpy())
