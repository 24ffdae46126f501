"""AVX2 and AVX-512: two multipliers with a latency of four, fed by broadcast loads."""

from tvmseg.compiler.backends import Backend

# Packing 32 cells at once would need three shuffles across AVX2's halves, which are slow.
BACKEND = Backend(
    architectures=("x86_64",),
    has_vector_floats=True,
    scalar_registers=1,
    multiplies_in_flight=8,
    mask_run=16,
)
