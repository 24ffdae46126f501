"""NEON, 64-bit and 32-bit. In-order cores need the scalar factors loaded well ahead of use."""

from tvmseg.compiler.backends import Backend

BACKEND = Backend(
    architectures=("aarch64", "armv7"),
    has_vector_floats=True,
    scalar_registers=4,
    multiplies_in_flight=8,
    mask_run=16,
)
