"""How a bundle is called: what a user chooses beside the model, the target and the precision."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, get_args

from tvmseg.encodings import BYTE_GRIDS, ByteGrid, InputEncoding, MaskEncoding, packed_shape
from tvmseg.errors import TvmsegError
from tvmseg.runtime.interface import TensorSpec

MAX_BATCH = 4096
MAX_THREADS = 64
MAX_BATCH_BYTES = 2**31 - 1
"""Of each tensor: what a 32-bit processor can hold in one piece."""


@dataclass(frozen=True)
class CallOptions:
    input: InputEncoding = "float32"
    mask: MaskEncoding = "bytes"
    batch: int = 1
    threads: int = 1

    @staticmethod
    def of(input: str, mask: str, batch: int, threads: int) -> "CallOptions":
        return CallOptions(
            _named("input encoding", input, get_args(InputEncoding)),
            _named("mask encoding", mask, get_args(MaskEncoding)),
            _counted("batch", batch, MAX_BATCH),
            _counted("threads", threads, MAX_THREADS),
        )

    @property
    def byte_grid(self) -> ByteGrid | None:
        return BYTE_GRIDS.get(self.input)

    @property
    def is_encoded(self) -> bool:
        return self.byte_grid is not None or self.mask == "bits"

    @property
    def item_tasks(self) -> int:
        """Among how many tasks the batch's items are split."""
        return self.threads if self.batch >= self.threads else 1

    @property
    def task_items(self) -> int:
        """The most items that one of them gets."""
        return -(-self.batch // self.item_tasks)

    @property
    def kernel_threads(self) -> int:
        """Where the items are too few for that, the threads share each kernel."""
        return self.threads // self.item_tasks

    @property
    def words(self) -> list[str]:
        """The choices that are not the default, for a folder's name."""
        chosen = {
            self.input: self.byte_grid is not None,
            self.mask: self.mask == "bits",
            f"batch{self.batch}": self.batch > 1,
            f"threads{self.threads}": self.threads > 1,
        }
        return [word for word, is_chosen in chosen.items() if is_chosen]

    def input_spec(self, tensor: TensorSpec) -> TensorSpec:
        """The graph's input, as C sees it."""
        grid = self.byte_grid
        return self._batched(replace(tensor, dtype=grid.dtype) if grid else tensor)

    def result_spec(self, tensor: TensorSpec) -> TensorSpec:
        """An output of the graph, or its scores, as C sees it."""
        if self.mask == "bits" and tensor.dtype == "bool":
            tensor = TensorSpec(tensor.name, packed_shape(tensor.shape), "uint8")
        return self._batched(tensor)

    def _batched(self, tensor: TensorSpec) -> TensorSpec:
        if self.batch == 1:
            return tensor
        if self.batch > (most := max(1, MAX_BATCH_BYTES // tensor.bytes)):
            raise TvmsegError(
                f"a batch of {self.batch} makes {tensor.name!r} 2 GiB or more; "
                f"choose a batch of at most {most}"
            )
        return replace(tensor, shape=(self.batch, *tensor.sample_shape))


PLAIN = CallOptions()


def _named(what: str, name: object, known: tuple[str, ...]) -> Any:
    if not isinstance(name, str) or name.lower() not in known:
        raise TvmsegError(
            f"there is no {what} {name!r}; choose {', '.join(known[:-1])} or {known[-1]}"
        )
    return name.lower()


def _counted(what: str, count: object, most: int) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= most:
        raise TvmsegError(f"{what} is {count!r}; choose a whole number from 1 to {most}")
    return int(count)
