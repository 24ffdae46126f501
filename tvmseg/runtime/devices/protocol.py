"""What passes through the pipes of a program that serves a bundle: harness.c, or rpc_bridge.py.

The program reports each stage of its start in a line, the last of which is READY. Then it answers
each REQUEST and the inputs behind it:

    an entry's number, count    for each input, a NUMBER that is its status, then its outputs
    TIMING, count               a NUMBER of calls, then the microseconds of each as a float32

It fails by exiting, with a last line on standard error that starts with COMPLAINT.
"""

from struct import Struct

STARTED, CONNECTED, READY = b"tvmseg:started", b"tvmseg:connected", b"tvmseg:ready"
COMPLAINT = "error: "
REQUEST, NUMBER = Struct("<II"), Struct("<I")
TIMING = 255
WITH_THREADS = "--threads"
"""Without this argument harness.c stays on one thread, whose instructions can be counted."""
