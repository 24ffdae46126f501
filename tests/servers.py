"""Starts and stops the tests' own servers, all on loopback."""

import getpass
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tvm import rpc

LOOPBACK = "127.0.0.1"
# A login as talkative as some boards' are. Programs in bin/ stand in for another kind of board.
LOGIN = """#!/bin/sh
echo "Welcome"; printf "no newline"; echo "a warning" >&2
PATH="{folder}/bin:$PATH" TMPDIR="{folder}/tmp" exec sh -c "$SSH_ORIGINAL_COMMAND"
"""
# What the kernel of a real board does: once the file may be executed, it runs on that processor.
EMULATING_CHMOD = """#!/bin/sh
mv "$2" "$2.elf"
printf '#!/bin/sh\\nexec {emulator} "$0.elf"\\n' > "$2"
/bin/chmod +x "$2" "$2.elf"
"""


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_listening(port):
    """Without connecting, which a server would take for a client."""
    return f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def tvm_program(name, port, *options):
    ports = "--port", port, "--port-end", port + 1
    return sys.executable, "-m", f"tvm.exec.{name}", "--host", LOOPBACK, *ports, *options


def tvm_environment(folder):
    """The servers start faster for not importing PyTorch, which a board does not have either."""
    (folder / "torch.py").write_text("raise ImportError")
    return os.environ | {"PYTHONPATH": str(folder), "TMPDIR": str(folder)}


@dataclass
class Server:
    folder: Path
    process: subprocess.Popen

    @property
    def modules_loaded(self):
        return (self.folder / "log").read_text().count("load_module")

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)


@contextmanager
def tracker_with(folder, *keys):
    """Yield a tracker's address, and its servers: one for each key. Keys may repeat."""
    port, servers = free_port(), []

    def free_servers():
        queues = rpc.connect_tracker(LOOPBACK, port).summary()["queue_info"]
        return sum(queue["free"] for queue in queues.values())

    with ExitStack() as stack:
        stack.enter_context(running(*tvm_program("rpc_tracker", port), env=tvm_environment(folder)))
        wait_until(lambda: is_listening(port))
        for number, key in enumerate(keys):
            (own := folder / f"server{number}").mkdir()
            options = "--tracker", f"{LOOPBACK}:{port}", "--key", key
            command = tvm_program("rpc_server", free_port(), *options)
            log = stack.enter_context((own / "log").open("w"))
            process = stack.enter_context(running(*command, env=tvm_environment(own), stderr=log))
            servers.append(Server(own, process))
        wait_until(lambda: free_servers() == len(keys))
        yield f"tracker://{LOOPBACK}:{port}", servers


@dataclass
class Board:
    folder: Path
    port: int
    server: subprocess.Popen

    @property
    def device(self):
        return f"ssh://{getpass.getuser()}@{LOOPBACK}:{self.port}?config={self.folder}/client"

    def install(self, name, script):
        (self.folder / name).write_text(script)
        (self.folder / name).chmod(0o755)

    def become(self, machine, emulator):
        self.install("bin/uname", f"#!/bin/sh\necho {machine}\n")
        self.install("bin/chmod", EMULATING_CHMOD.format(emulator=emulator))

    def is_clean(self):
        return not any((self.folder / "tmp").iterdir())


@contextmanager
def ssh_board(folder):
    """A real sshd, with keys of its own."""
    port = free_port()
    for name in ("bin", "tmp"):
        (folder / name).mkdir()
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name])
    (folder / "known").write_text(f"[{LOOPBACK}]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "client").write_text(
        f"Host pi\n HostName {LOOPBACK}\n Port {port}\n"
        f"Host *\n IdentityFile {folder}/user\n IdentitiesOnly yes\n IdentityAgent none\n"
        f" UserKnownHostsFile {folder}/known\n"
    )
    (folder / "server").write_text(
        f"ListenAddress {LOOPBACK}:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nAuthenticationMethods publickey\n"
        f"ForceCommand {folder}/login\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # As root, sshd insists on it.
    with running("/usr/sbin/sshd", "-D", "-e", "-f", folder / "server") as server:
        board = Board(folder, port, server)
        board.install("login", LOGIN.format(folder=folder))
        wait_until(lambda: is_listening(port))
        yield board
