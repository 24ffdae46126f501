"""The program, and the arguments that several of its commands take."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Train, compile and check frequency-domain segmenters for x86, Cortex-A and Hexagon.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

DATA_HELP = "Files or folders: LiDAR data sets, images, volumes, ROS maps and bags, or a store."
BundleArgument = Annotated[Path, Argument(help="A folder made by `tvmseg compile`.")]
OptionalData = Annotated[
    list[Path] | None, Argument(help=f"{DATA_HELP} Without any, simulated data.")
]
Device = Annotated[
    str | None,
    Option(
        help="ssh://USER@HOST, rpc://HOST:PORT, tracker://HOST:PORT/KEY, qemu:CPU or local.",
        show_default="this machine, or else the target's emulator",
    ),
]
TargetOption = Annotated[str, Option(help="A name from `tvmseg targets`, or a target file.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
ModelArgument = Annotated[
    Path | None, Argument(help="An ONNX file. Without one, the built-in model.")
]
Layers = Annotated[int | None, Option(help="The built-in model's layers.", show_default="2")]
PrecisionOption = Annotated[
    str | None, Option(help="f32, f16 or int8.", show_default="the target's")
]
InputOption = Annotated[
    str, Option(help="float32, ros (0 to 100, and -1 for unknown) or uint8 (0 to 255).")
]
MaskOption = Annotated[str, Option(help="bytes, or bits for eight cells to a byte.")]
Records = Annotated[
    Path | None, Option(help="The folder of tuning records.", show_default="in the cache")
]
Batch = Annotated[int, Option(help="How many inputs one call takes, up to 4096.")]
Threads = Annotated[int, Option(help="How many threads one call may use, up to 64.")]
