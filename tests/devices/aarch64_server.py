"""TVM's RPC server, with each session handed to a command: PORT TRACKER_PORT KEY COMMAND..."""

import os
import sys

from tvm.rpc import server

port, tracker_port, key, *command = sys.argv[1:]


def serve(connection, *_):
    connection.set_inheritable(True)
    os.execvp(command[0], [*command, str(connection.fileno())])


server._serve_loop = serve
tracker = "127.0.0.1", int(tracker_port)
server.PopenRPCServerState(
    "127.0.0.1", int(port), int(port) + 1, tracker_addr=tracker, key=key
).thread.join()
