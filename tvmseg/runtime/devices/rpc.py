"""Runs a bundle's model.so on a TVM RPC server, given or lent by a tracker."""

import sys

from tvmseg.progress import working
from tvmseg.runtime.bundle import LIBRARY, Bundle
from tvmseg.runtime.devices.address import Address
from tvmseg.runtime.devices.channel import Channel
from tvmseg.runtime.devices.piped import BoardModel
from tvmseg.runtime.devices.protocol import CONNECTED, READY, STARTED


class RpcModel(BoardModel):
    """TVM's client has no timeout and cannot be interrupted, so it gets a process of its own."""

    def __init__(self, bundle: Bundle, address: Address) -> None:
        # -P keeps the user's own scripts, such as a tvm.py, off the import path.
        bridge = sys.executable, "-P", "-m", f"{__package__}.rpc_bridge"
        way_out = "check that its server is up and free, restart it if a session crashed"
        with working(f"Connecting to {address.name}"):
            command = [*bridge, address.name, str(bundle.folder)]
            channel = Channel(command, address.name, address.patience, way_out)
            channel.expect(STARTED, is_local=True)
            channel.expect(CONNECTED)
            channel.expect(READY, (bundle.folder / LIBRARY).stat().st_size)
        super().__init__(bundle, address.name, channel)
