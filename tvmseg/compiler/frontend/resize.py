"""Resize, one axis at a time, since TVM's samples other places than ONNX's at most scales.

Along one axis it is linear, so ONNX's reference implementation gives its matrix when it resizes
the identity; or, for the nearest neighbour, its indices when it resizes their range.
"""

from dataclasses import replace

import numpy as np

from tvmseg.compiler.frontend.builder import Builder, fold
from tvmseg.compiler.frontend.indices import checked
from tvmseg.compiler.frontend.node import OPSET, Node, Refusal, Value, check_size, dtype, shape


def lower_resize(builder: Builder, node: Node) -> list[Value]:
    data, attributes = node.inputs[0], dict(node.attributes)
    is_nearest = attributes.get("mode", b"nearest") == b"nearest"
    if (
        attributes.get("coordinate_transformation_mode") == b"tf_crop_and_resize"
        or attributes.get("keep_aspect_ratio_policy", b"stretch") != b"stretch"
        or not (is_nearest or dtype(data) == np.float32)
    ):
        raise Refusal(
            "crops, keeps an aspect ratio or interpolates another type than float32; "
            "export it with plain sizes or scales"
        )
    scales, sizes = node.constant(2, "scales"), node.constant(3, "sizes")
    rank = len(shape(data))
    axes = checked(attributes.pop("axes", range(rank)), rank).tolist()
    line = replace(node, attributes={**attributes, "axes": [0]}, opset=OPSET)
    by_size = sizes is not None and sizes.size
    for axis, amount in zip(axes, (sizes if by_size else scales)[:, None], strict=True):
        length = shape(data)[axis]
        if amount == (length if by_size else 1):
            continue
        others = (None, None, amount) if by_size else (None, amount)
        if is_nearest:
            (index,) = fold(replace(line, inputs=(np.arange(length, dtype=float), *others)))
            data = builder.take(data, index.astype(np.int64), axis)
        else:
            check_size((length, length))
            (matrix,) = fold(replace(line, inputs=(np.eye(length, dtype=np.float32), *others)))
            swap = list(range(rank))
            swap[axis], swap[-1] = rank - 1, axis
            product = builder.op("MatMul", builder.transpose(data, swap), matrix.T)
            data = builder.transpose(product, swap)
    return [data]
