"""The `tvmseg` command. It imports neither PyTorch nor TVM until a subcommand needs them."""

import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import typer

from tvmseg.cli.options import app
from tvmseg.errors import TvmsegError, first_line

# Each adds its commands, and --help lists them in this order.
for module in ("learn", "commands", "prepare", "tune", "probe", "choose"):
    import_module(f"{__name__}.{module}")

USAGE_ERROR, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # A kill unwinds as Ctrl-C does, so that nothing half-written stays behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup has it ignored.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        sys.exit(app(arguments, prog_name="tvmseg", standalone_mode=False))
    except TvmsegError as error:
        _fail(str(error))
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}; see --help", USAGE_ERROR)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        _fail(f"{error.strerror or first_line(error)}{place}; check the path and the free space")
    except MemoryError:
        _fail("out of memory; use a smaller model or less data")
    except (KeyboardInterrupt, typer.Abort):
        _fail("interrupted", INTERRUPTED)


def _fail(message: str, status: int = 1) -> NoReturn:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(status)
