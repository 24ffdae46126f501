"""What reaches Relax: plain static operators, with the values that ONNX Runtime gives."""

import numpy as np
import pytest
from graphs import Graph
from onnx import TensorProto, helper
from tvm import relax

from tvmseg import TvmsegError
from tvmseg.compiler.functions import bindings
from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.ops import array_of, operator_name, shape_of
from tvmseg.reports.onnx_session import open_session

SHAPE = 2, 3, 4
MASK = np.arange(12).reshape(3, 4) % 5 < 2


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def model_of(spell, shape=SHAPE, opset=18):
    graph = Graph(shape)
    model = graph.model(spell(graph), None)
    model.opset_import[0].version = opset
    return model


def scatter(call, base, index, updates):
    result = base.copy()
    write = {"update": np.put, "add": np.add.at, "mul": np.multiply.at}[call.attrs.reduction]
    write(result, index, updates)
    return result


def plain(function):
    return lambda _, *arrays: function(*arrays)


def axes_of(call):
    return tuple(map(int, call.attrs.axis))


# All that these graphs may become. NumPy runs them in far less time than a compile takes.
OPERATORS = {
    "reshape": lambda call, x, _: x.reshape(shape_of(call)),
    "broadcast_to": lambda call, x, _: np.broadcast_to(x, shape_of(call)),
    "permute_dims": lambda call, x: x.transpose(list(map(int, call.attrs.axes))),
    "take": lambda call, x, index: np.take(x, index, call.attrs.axis, mode="clip"),
    "concat": lambda call, parts: np.concatenate(parts, call.attrs.axis),
    "scatter_elements": scatter,
    "sum": lambda call, x: x.sum(axes_of(call), keepdims=True),
    "mean": lambda call, x: x.mean(axes_of(call), keepdims=True),
    "nn.relu": lambda _, x: np.maximum(x, 0),
    **{
        name: plain(getattr(np, name))
        for name in ("matmul", "add", "subtract", "multiply", "divide", "sqrt", "negative")
    },
    "maximum": plain(np.maximum),
    "minimum": plain(np.minimum),
}


def interpret(module, tensor):
    main = module["main"]
    values = {main.params[0]: tensor}

    def value(expr):
        if isinstance(expr, relax.Call):
            operator = OPERATORS[operator_name(expr).removeprefix("relax.")]
            return operator(expr, *map(value, expr.args))
        if isinstance(expr, relax.Tuple):
            return list(map(value, expr.fields))
        return values[expr] if isinstance(expr, relax.Var) else array_of(expr)

    for binding in bindings(main):
        values[binding.var] = value(binding.value)
    return value(main.body.body)


def check(model, shape=SHAPE):
    tensor = random(*shape)
    (expected,) = open_session(model).run(None, {"x": tensor})
    result = interpret(import_onnx(model), tensor)
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("equation", "others"),
    [
        ("bhw,kh,lw->bkl", [(5, 3), (6, 4)]),
        ("bhw,ch,cw->bc", [(5, 3), (5, 4)]),
        ("bhw,kl,kh,lw->bkl", [(5, 6), (5, 3), (6, 4)]),
        ("bhw,chw->cb", [(5, 3, 4)]),
        ("...w, Kw", [(5, 4)]),
        ("...w,...w->...", [(1, 1, 4)]),
        ("bhw,hw->bw", [(1, 4)]),
        ("bhw,hhk->bkw", [(3, 3, 5)]),
        ("bhw,k->kwb", [(5,)]),
        ("bhw,bhw->", [None]),
        ("bhw,bkw,kz->bh", [None, (3, 2)]),
        ("cab", []),
    ],
)
def test_einsum_becomes_products(equation, others):
    operands = ["x" if shape is None else random(*shape) for shape in others]
    module = import_onnx(model_of(lambda g: g.Einsum("x", *operands, equation=equation)))
    # ONNX Runtime cannot read an ellipsis with an implicit output.
    expected = np.einsum(equation, random(*SHAPE), *(random(*(shape or SHAPE)) for shape in others))
    result = interpret(module, random(*SHAPE))
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)


def test_einsum_takes_one_basis_at_a_time_as_a_plain_matrix():
    model = model_of(lambda g: g.Einsum(random(5, 3), random(6, 4), "x", equation="kh,lw,bhw->bkl"))
    calls = [binding.value for binding in bindings(import_onnx(model)["main"])]
    matrices = [array_of(call.args[1]) for call in calls if operator_name(call) == "relax.matmul"]
    assert sorted(matrix.shape for matrix in matrices) == [(3, 5), (4, 6)]


def masked(g):
    return g.Transpose(g.NonZero(g.Expand(MASK, g.Shape("x"))))


def branch(g, condition):
    def side(operator):
        output = helper.make_tensor_value_info(operator, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(operator, ["x"], [operator])], "g", [], [output])

    return g.If(condition, then_branch=side("Neg"), else_branch=side("Relu"))


def loop(g, turns):
    turn = helper.make_tensor_value_info("turn", TensorProto.INT64, [])
    go, stay = (helper.make_tensor_value_info(n, TensorProto.BOOL, []) for n in ("go", "stay"))
    old, new = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("old", "new"))
    nodes = [
        helper.make_node("Gather", ["x", "turn"], ["row"]),
        helper.make_node("Mul", ["old", "row"], ["new"]),
        helper.make_node("Identity", ["go"], ["stay"]),
    ]
    body = helper.make_graph(nodes, "body", [turn, go, old], [stay, new])
    return g.Loop(turns, True, "x", body=body)


def nothing(g):
    return g.Slice("x", [0], [0], [1])


SPELLINGS = {
    "masked_select": lambda g: g.GatherND("x", masked(g)),
    "masked_scatter": lambda g: g.ScatterND(
        g.ConstantOfShape(g.Shape("x")), masked(g), g.Slice(g.Reshape("x", [-1]), [0], [12])
    ),
    "batched_gather": lambda g: g.GatherND("x", [[[-1], [0]], [[1], [1]]], batch_dims=1),
    "short_gather": lambda g: g.GatherElements("x", [[[-1, 0]]], axis=1),
    "compress": lambda g: g.Compress("x", [True, False, True], axis=-1),
    "pad": lambda g: g.Pad("x", [0, 1, 0, 0, 2, 3]),
    "pad_and_crop": lambda g: g.Pad("x", [-1, 2, 1, -1], 7.0, [-1, 1]),
    "reflect": lambda g: g.Pad("x", [0, 2, 1, 0, 0, 3], mode="reflect"),
    "reverse": lambda g: g.Slice("x", [-1], [-99], [2], [-2]),
    "tile": lambda g: g.Tile("x", [2, 1, 3]),
    "expand": lambda g: g.Expand("x", [2, 1, 1, 1]),
    "triangle": lambda g: g.Trilu("x", 1),
    "empty_part": lambda g: g.Concat(g.Relu(nothing(g)), "x", np.zeros((2, 0, 4)), axis=1),
    "sequence": lambda g: g.SequenceAt(g.SplitToSequence("x", axis=1, keepdims=0), -1),
    "stack": lambda g: g.ConcatFromSequence(g.SequenceConstruct("x", "x"), axis=-1, new_axis=1),
    "then": lambda g: branch(g, g.Equal(g.Size("x"), 24)),
    "else": lambda g: branch(g, False),
    "loop": lambda g: loop(g, 2),
    "repeats_added": lambda g: g.ScatterND("x", [[1], [-1]], "x", reduction="add"),
    "constant_scatter": lambda g: g.Add(
        "x", g.ScatterElements(random(4), [3, -1], random(2), reduction="mul")
    ),
    "clip": lambda g: g.Mean(g.Clip("x", -0.5, 0.5), "x", random(4)),
    "gemm": lambda g: g.Gemm(
        random(12, 5), g.Reshape("x", [2, 12]), random(2), transA=1, transB=1, alpha=2.0, beta=3.0
    ),
    "nearest": lambda g: g.Resize("x", "", "", [7, 8], axes=[2, 1]),
    "bilinear": lambda g: g.Resize("x", "", [1, 2.5, 0.6], mode="linear"),
    "standardise": lambda g: g.MeanVarianceNormalization("x", axes=[2]),
    "layer_norm": lambda g: g.LayerNormalization("x", random(3, 4), axis=1),
    "batch_norm": lambda g: g.BatchNormalization("x", *random(3, 3), np.ones(3) / 2),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_becomes_plain_operators(name):
    check(model_of(SPELLINGS[name]))


def test_a_layer_norm_keeps_its_precision_beside_a_large_mean():
    module = import_onnx(model_of(lambda g: g.LayerNormalization("x", np.ones(2)), [1, 2]))
    np.testing.assert_allclose(interpret(module, np.float32([[9999, 10001]])), [[-1, 1]], 1e-4)


def test_an_old_opset_keeps_its_meaning():
    check(model_of(lambda g: g.Unsqueeze(g.Clip("x", min=0.25), axes=[1]), opset=9))


def test_a_local_function_is_inlined():
    model = model_of(lambda g: g.Relu("x", domain="mine"))
    body = [helper.make_node("Neg", ["a"], ["b"])]
    function = helper.make_function("mine", "Relu", ["a"], ["b"], body, model.opset_import)
    model.functions.append(function)
    model.opset_import.append(helper.make_opsetid("mine", 1))
    check(model)


def whole(g):
    return g.Cast(g.Reshape("x", [-1]), to=TensorProto.INT64)


@pytest.mark.parametrize(
    ("spell", "message"),
    [
        (lambda g: g.Det("x", name="mine"), r"Det \(node 'mine'\) is an operator that TVM cannot"),
        (lambda g: g.Det("x", name="two\nlines\u2028"), r"'two\\nlines\\u2028'"),
        (lambda g: g.Det("x"), "the node that makes 't0'"),
        (lambda g: g.Relu("x", domain="mine"), r"mine\.Relu .* TVM cannot import"),
        (lambda g: g.Add("x", random(5), name="mine"), r"Add \(node 'mine'\) cannot be imported"),
        (lambda g: g.DFT(g.Unsqueeze("x", [3])), r"DFT .* tvmseg\.model\.DCT"),
        (lambda g: g.TopK("x", [1]), "TopK .* TVM's runtime"),
        (lambda g: g.NonZero("x"), "NonZero .* shape depends on the input"),
        (lambda g: g.Reshape("x", whole(g)), "Reshape .* depend on the input"),
        (lambda g: g.Gather("x", whole(g)), "Gather .* indices that depend on the input"),
        (lambda g: g.Gather("x", [-3]), r"Gather .* out of range \(-3 on an axis of length 2"),
        (lambda g: g.GatherND("x", [[0, 3]]), "GatherND .* index out of range"),
        (lambda g: g.GatherElements(random(3), [3]), "GatherElements .* index out of range"),
        (lambda g: g.Gather(g.Shape("x"), 3), "Gather .* index out of range"),
        (lambda g: g.Compress("x", [False, False, True], axis=0), "Compress .* out of range"),
        (lambda g: g.ScatterND("x", [[0], [2]], "x"), "ScatterND .* index out of range"),
        (lambda g: g.ScatterND("x", [[1], [-1]], "x"), "ScatterND .* repeated indices"),
        (lambda g: g.ScatterElements(random(3), [2, -1], random(2)), "repeated indices"),
        (lambda g: g.ScatterND("x", [[0], [1]], "x", reduction="xor"), "cannot reduce"),
        (lambda g: g.ScatterND("x", [[0]], "x"), "updates of shape"),
        (lambda g: g.Pad("x", [-3, 0, 0, 0, 0, 0]), "crops more than there is"),
        (lambda g: g.Tile("x", [1000, 1000, 1000]), "Tile .* over 16,777,216 elements"),
        (lambda g: g.ConstantOfShape([10**6, 10**6]), "over 16,777,216 elements"),
        (lambda g: g.Add("x", g.RandomNormal(shape=[4])), "RandomNormal .* random numbers"),
        (lambda g: g.Dropout("x", 0.5, True), "Dropout .* random numbers"),
        (lambda g: branch(g, g.Cast(g.ReduceSum("x"), to=TensorProto.BOOL)), "If .* branches"),
        (lambda g: loop(g, 3), r"Gather \(the node that makes 'row'\) .* out of range"),
        (lambda g: g.IsInf("x", detect_negative=0), "'detect_negative', which TVM would ignore"),
        (lambda g: g.DynamicQuantizeLinear("x"), "TVM computes otherwise"),
        (nothing, "output .* is empty"),
    ],
    ids=lambda value: "" if callable(value) else value[:24],
)
def test_a_node_that_cannot_be_compiled_is_named_in_one_line(spell, message, capfd):
    with pytest.raises(TvmsegError, match=message) as raised:
        import_onnx(model_of(spell))
    assert len(str(raised.value).splitlines()) == 1
    assert capfd.readouterr() == ("", "")
