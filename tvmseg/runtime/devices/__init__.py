"""Where a bundle's machine code runs: here, under an emulator or on a board."""

from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.devices.address import Address, parse_address
from tvmseg.runtime.devices.emulated import EmulatedModel
from tvmseg.runtime.devices.rpc import RpcModel
from tvmseg.runtime.devices.ssh import SshModel
from tvmseg.runtime.local import LocalModel
from tvmseg.runtime.model import Model
from tvmseg.target import Target

ELSEWHERE = {"qemu": EmulatedModel, "ssh": SshModel, "rpc": RpcModel, "tracker": RpcModel}


def choose_device(target: Target, device: str | None) -> Address:
    """By default this processor if it can run the code, and otherwise the target's emulator."""
    if device is None:
        device = "qemu" if target.missing_here else "local"
    return parse_address(device)


def open_model(bundle: Bundle, device: str | None = None) -> Model:
    address = choose_device(bundle.manifest.target, device)
    if address.kind == "local":
        return LocalModel(bundle)
    model: Model = ELSEWHERE[address.kind](bundle, address)
    return model
