"""The operators that no bundle can run, each with its reason."""

from tvmseg.compiler.frontend.converters import DYNAMIC
from tvmseg.compiler.frontend.node import Node, Refusal

NO_CONVERTER = "is an operator that TVM cannot import; export it with other operators"
RANDOM = "draws random numbers; export the model in evaluation mode, without them"
FOURIER = (
    "is a Fourier transform, which TVM cannot import; "
    "compute the DCT as a product with a matrix, as tvmseg.model.DCT does"
)
RUNTIME = "needs TVM's runtime, which a bundle does not have; export it with other operators"
WRONG = "is an operator that TVM computes otherwise than ONNX; export it with other operators"

REASONS = {
    **dict.fromkeys(("DFT", "STFT"), FOURIER),
    **dict.fromkeys(
        ("NonZero", "Unique", "NonMaxSuppression", "Range", "ConstantOfShape"), DYNAMIC
    ),
    **dict.fromkeys(("RoiAlign", "DynamicQuantizeLinear"), WRONG),
    "TopK": RUNTIME,
    "Attention": NO_CONVERTER,  # The converter of that name is for Microsoft's.
}


def check_is_pure(node: Node) -> None:
    """Folding would freeze one draw into the bundle."""
    if node.operator.startswith(("Random", "Bernoulli", "Multinomial")):
        raise Refusal(RANDOM)


def check_can_run(node: Node) -> None:
    """For a node that depends on the input: on constants, any of them is just evaluated."""
    if node.operator in REASONS:
        raise Refusal(REASONS[node.operator])
