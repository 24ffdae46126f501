"""Runs a bundle's model.so on a TVM RPC server, given or lent by a tracker."""

import sys
from pathlib import Path

from tvmseg.progress import working
from tvmseg.runtime.bundle import LIBRARY, Bundle
from tvmseg.runtime.devices.address import Address
from tvmseg.runtime.devices.channel import Channel
from tvmseg.runtime.devices.piped import BoardModel
from tvmseg.runtime.devices.protocol import CONNECTED, READY, STARTED


class RpcModel(BoardModel):
    def __init__(self, bundle: Bundle, address: Address) -> None:
        size = (bundle.folder / LIBRARY).stat().st_size
        channel = start_bridge(f"{__package__}.rpc_bridge", address, bundle.folder, size)
        super().__init__(bundle, address.name, channel)


def start_bridge(module: str, address: Address, folder: Path, upload_bytes: int) -> Channel:
    """Run `module` on an address and a folder, and wait until it is ready.

    TVM's client has no timeout and cannot be interrupted, so it gets a process of its own.
    """
    # -P keeps the user's own scripts, such as a tvm.py, off the import path.
    command = sys.executable, "-P", "-m", module, address.name, str(folder)
    way_out = "check that its server is up and free, restart it if a session crashed"
    with working(f"Connecting to {address.name}"):
        channel = Channel(command, address.name, address.patience, way_out)
        channel.expect(STARTED, is_local=True)
        channel.expect(CONNECTED)
        channel.expect(READY, upload_bytes)
    return channel
