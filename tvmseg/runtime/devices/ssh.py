"""Runs a bundle on a board that has only an SSH server, in the program that emulation runs."""

import shlex
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from tvmseg.errors import TvmsegError
from tvmseg.progress import working
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.devices.address import Address
from tvmseg.runtime.devices.channel import Channel
from tvmseg.runtime.devices.piped import BoardModel
from tvmseg.runtime.devices.protocol import COMPLAINT, CONNECTED, READY, WITH_THREADS
from tvmseg.runtime.static_program import link_program

FLAGS = {"identity": "-i", "config": "-F"}
MACHINES = {"armv7": ("armv7l", "armv8l", "aarch64")}
"""What `uname -m` prints where an architecture's code runs, if not its own name."""
ELF_32_BIT = "\x01"
"""The fifth byte of a 32-bit program."""

# One line of POSIX shell, since the login shell may be of any kind. It runs only a whole program,
# and removes it however the connection ends.
SCRIPT = (
    f'fail() {{ echo "{COMPLAINT}$1" >&2; exit 1; }}; '
    f"echo {CONNECTED.decode()} $(uname -m)/$(head -c 5 /proc/self/exe | tail -c 1); "
    "read size || exit; "
    'folder=$(mktemp -d) || fail "the board has no temporary folder; set TMPDIR there"; '
    "trap 'rm -rf \"$folder\"' EXIT; trap exit HUP PIPE TERM; "
    'file="$folder/harness"; head -c $size > "$file"; [ $(wc -c < "$file") -eq $size ] || '
    'fail "the program did not fit in $folder; free some space, or set TMPDIR there"; '
    f'chmod +x "$file"; "$file" {WITH_THREADS}; status=$?; [ $status -ne 126 ] || '
    'fail "the board cannot execute the program in $folder; check that its system runs this '
    "architecture's programs, and that TMPDIR is not mounted noexec\"; exit $status"
)


class SshModel(BoardModel):
    def __init__(self, bundle: Bundle, address: Address) -> None:
        def harness(machine: str, _is_32_bit: bool) -> bytes:
            _check_machine(machine, bundle, address)
            with tempfile.TemporaryDirectory() as folder:
                return link_program("harness", bundle, Path(folder)).read_bytes()

        super().__init__(bundle, address.name, start_program(address, harness))


def start_program(address: Address, build: Callable[[str, bool], bytes]) -> Channel:
    """Copy a program to the board, and wait until it is ready.

    `build` makes it, from `uname -m` and whether the board's own programs are 32-bit.
    """
    command = _ssh(address)
    way_out = "check that `ssh` logs in there without a question"
    with working(f"Connecting to {address.name}"):
        channel = Channel(command, address.name, address.patience, way_out)
        machine, _, elf_class = channel.expect(CONNECTED).partition("/")
    try:
        program = build(machine, elf_class == ELF_32_BIT)
        with working(f"Copying a program to {address.name}"):
            channel.send(b"%d\n" % len(program), program)
            channel.expect(READY, len(program))
    except BaseException:
        channel.close()
        raise
    return channel


def _ssh(address: Address) -> list[str]:
    """The user's own keys, known hosts and configuration apply."""
    if shutil.which("ssh") is None:
        raise TvmsegError("there is no ssh; install it with `sudo apt-get install openssh-client`")
    # A configured forward that is in use, or a terminal, would break the stream.
    command = ["ssh", "-T", "-o", "BatchMode=yes", "-o", "ClearAllForwardings=yes"]
    command += ["-o", "RemoteCommand=none"]
    for option, value in address.options.items():
        if not (path := Path(value).expanduser()).is_file():
            raise TvmsegError(f"the {option} {path} is not a file; check the path")
        command += [FLAGS[option], str(path)]
    command += ["-l", address.user] if address.user else []
    command += ["-p", str(address.port)] if address.port else []
    return [*command, "--", address.host, shlex.join(["sh", "-c", SCRIPT])]


def _check_machine(machine: str, bundle: Bundle, address: Address) -> None:
    target = bundle.manifest.target
    if machine not in MACHINES.get(target.architecture, (target.architecture,)):
        raise TvmsegError(
            f"the bundle is compiled for {target.name} ({target.architecture}), and "
            f"{address.name} is {machine[:40]!r}; compile it with that board's --target"
        )
