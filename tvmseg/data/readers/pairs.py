"""An image of any rank, with its label if a folder of labels lies beside its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tvmseg.data.checks import binary_mask, finite_float32
from tvmseg.data.readers.image_files import SUFFIXES, image_file
from tvmseg.data.readers.image_files.image_file import ImageFile
from tvmseg.data.readers.image_files.placement import Turn
from tvmseg.data.readers.pair_folders import is_illustration, labelled_folder, paired_images
from tvmseg.data.readers.reader import Reader, Source, reading
from tvmseg.data.recording import Frame, Part, Recording, Save, result_path, save_arrays
from tvmseg.data.samples import Sample
from tvmseg.data.tensor import Tensor
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing


class Image(Tensor):
    def samples(self, frame: Frame, preprocessing: Preprocessing) -> Iterator[Sample]:
        is_grid = preprocessing.cell_size is not None
        if is_grid and (self.values.min() < 0 or self.values.max() > 1):
            raise TvmsegError(
                f"its values run from {self.values.min():g} to {self.values.max():g}, but the "
                "model takes occupancies from 0 to 1; if it is a map, give its map_server YAML file"
            )
        return super().samples(frame, preprocessing)


@dataclass(frozen=True, eq=False)
class Pair:
    image: ImageFile
    label: ImageFile | None

    @property
    def shape(self) -> tuple[int, ...]:
        """As the model sees it."""
        return self._turn(self.image).shape(self.image.shape)

    def check(self) -> None:
        image, label = self.image, self.label
        if label is None:
            return
        if not label.is_exact:
            raise TvmsegError(
                f"{label.path} is a JPEG or has 16-bit colours, so its background cannot be told "
                "exactly; save the label from its source as a grey PNG"
            )
        is_same_rank = len(label.shape) == len(image.shape)
        if not is_same_rank or self._turn(label).shape(label.shape) != self.shape:
            raise TvmsegError(
                f"{label.path} has shape {label.shape} and {image.path} {image.shape}; "
                "give a label of its image's shape"
            )
        if image.placement and label.placement and not image.placement.agrees_with(label.placement):
            raise TvmsegError(
                f"the affines of {label.path} and {image.path} put them in different places; "
                "resample the label onto the image, or give it the image's affine"
            )

    def read(self, _: Sequence[int]) -> Iterator[Image]:
        stored, truth = self._turn(self.image).apply(self.image.intensities()), None
        values = finite_float32(stored, str(self.image.path))
        if label := self.label:
            truth = binary_mask(
                self._turn(label).apply(label.classes()), self.shape, str(label.path)
            )
        yield Image(values, truth, stored_as=stored.dtype.name)

    @contextmanager
    def saver(self, folder: Path) -> Iterator[Save]:
        def save(frame: Frame, recording: Recording, mask: np.ndarray) -> Path:
            if mask.shape == self.shape:
                mask = self._turn(self.image).undo(mask)
                if mask.dtype == bool:
                    return self.image.write_mask(
                        mask, lambda suffix: result_path(folder, frame.name, f"mask{suffix}")
                    )
            return save_array(frame, recording, mask)

        with save_arrays(folder) as save_array:
            yield save

    def _turn(self, file: ImageFile) -> Turn:
        """Unless both files say where they lie, the label's cells are in the image's order."""
        if self.image.placement is None:
            return Turn()
        return (file.placement or self.image.placement).turn


def open_pair(source: Source, _: Preprocessing | None) -> Part | None:
    path = source.path
    with reading(path, "an image", ()):
        folder = labelled_folder(path.parent)
        label = folder.label(path) if folder else None
    if label is None and path.suffix.lower() == ".npy":
        return None
    pair = Pair(image_file(path), image_file(label) if label else None)
    pair.check()
    sequence = path.parent if folder and folder.is_sequence else path
    frame = Frame(source.name, str(sequence), pair.shape)
    return Part(path, "images", Image, [frame], pair.read, (label,) if label else (), pair.saver)


READER = Reader(SUFFIXES, "an image", open_pair, layout=paired_images, is_stray=is_illustration)
