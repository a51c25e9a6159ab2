"""The files below a folder, and the metadata that lies with each."""

from functools import cache
from pathlib import Path

from gee_forest.errors import InputError
from gee_forest.files import files_below, is_shown
from gee_forest.local.scenes.metadata import Metadata, is_metadata, read_metadata
from gee_forest.local.scenes.names import RESOLUTION, Identity, home, identify


class Listing:
    """The files at or below `top`. A metadata file is read once, when an image needs it."""

    def __init__(self, top: Path) -> None:
        if not top.exists():
            raise InputError(f"The folder of scenes {top} does not exist.")
        self.files = sorted(files_below(top)) if top.is_dir() else [top]
        # A file, or a part of a product, is still described by what lies around it.
        base = home(top) if top.is_file() or RESOLUTION.fullmatch(top.name) else top
        self.base = next((up for up in top.parents if up.suffix.upper() == ".SAFE"), base)
        # Hundreds of images may share a folder, and a dozen the same metadata.
        self.metadata = cache(self._metadata)
        self._candidates = cache(_metadata_names)
        self._read = cache(read_metadata)

    def folders(self, path: Path) -> list[Path]:
        """The folders around a file, from its own outwards."""
        return list(path.parents[: len(path.parts) - len(self.base.parts)])

    def _metadata(self, folder: Path, identity: Identity) -> list[Metadata]:
        """The metadata in a folder that may be about an image of this identity."""
        fields = "product", "tile", "time"
        found = [
            self._read(path)
            for path, named_as in self._candidates(folder).items()
            if identity.agrees_with(named_as, *fields)
        ]
        return [each for each in found if each and identity.agrees_with(each.identity, *fields)]


def _metadata_names(folder: Path) -> dict[Path, Identity]:
    paths = sorted(path for path in folder.iterdir() if is_shown(path.name) and is_metadata(path))
    return {path: identify(path.stem) for path in paths if not path.is_dir()}
