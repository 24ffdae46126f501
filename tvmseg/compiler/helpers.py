"""Points the kernels at templates/helpers.c in place of a compiler's run-time library.

Under their usual names, the helpers in libmodel.a would replace the toolchain's throughout the
user's program. So `__name` becomes `_Tname`, which is as long and moves nothing in the object.
"""

import re

# TVM defines these in every object, weakly, with the kernels' instruction sets.
FROM_TVM = b"truncsfhf2", b"extendhfsf2"


def with_private_helpers(kernels: bytes, helpers: bytes) -> bytes:
    """The object file `kernels`, calling whatever the object file `helpers` defines."""
    for name in (*FROM_TVM, *re.findall(rb"_T(\w+)\0", helpers)):
        kernels = kernels.replace(b"__%b\0" % name, b"_T%b\0" % name)
    return kernels
