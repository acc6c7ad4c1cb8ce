"""The clips of a data set in the DAVIS layout: JPEGImages/, Annotations/ and ImageSets/."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from gpuseg.errors import InputError
from gpuseg.io.files import translate_read_errors
from gpuseg.io.images import IMAGE_SUFFIXES, get_natural_sort_key

FRAMES, ANNOTATIONS, IMAGE_SETS = "JPEGImages", "Annotations", "ImageSets"
# The first pattern with exactly one match gives the list. davis2017-evaluation uses 2017/val.txt.
_DEFAULT_LIST_PATTERNS = ("2017/val.txt", "**/val.txt", "**/[!.]*.txt")


@dataclass(frozen=True)
class DatasetClip:
    frame_directory: Path
    annotation_directory: Path


@dataclass(frozen=True)
class Dataset:
    """`image_set` is the file that lists the selected clips, or None to select all."""

    root: Path
    image_set: Path | None

    def list_clips(self) -> dict[str, DatasetClip]:
        """Return the clips by name, which includes the resolution if there are several."""
        frames, annotations = self.root / FRAMES, self.root / ANNOTATIONS
        top = frames if frames.is_dir() else annotations
        with translate_read_errors(top):
            paths = [
                clip.relative_to(top)
                for group in _list_subdirectories(top)
                for clip in _list_nested_clips(group) or [group]
            ]
        has_one_parent = len({path.parent for path in paths}) == 1
        if self.image_set:
            listed_names = _read_image_set(self.image_set)
            if missing := sorted(listed_names - {path.name for path in paths}):
                raise InputError(f"{self.image_set} lists '{missing[0]}', which is not in {top}")
            paths = [path for path in paths if path.name in listed_names]
        names = [path.name if has_one_parent else path.as_posix() for path in paths]
        return {
            name: DatasetClip(frames / path, annotations / path)
            for name, path in zip(names, paths, strict=True)
        }


def find_dataset(path: Path) -> Dataset | None:
    """Return the data set that `path` names, if any.

    `path` is its root, a list under its ImageSets/, or its JPEGImages/ to select every clip.
    """
    path = path.absolute()
    with translate_read_errors(path):
        if (path / ANNOTATIONS).is_dir():
            matches = ([*(path / IMAGE_SETS).glob(pattern)] for pattern in _DEFAULT_LIST_PATTERNS)
            return Dataset(path, next((files[0] for files in matches if len(files) == 1), None))
        if path.name == FRAMES and path.with_name(ANNOTATIONS).is_dir():
            return Dataset(path.parent, None)
    roots = [parent.parent for parent in path.parents if parent.name == IMAGE_SETS]
    return Dataset(roots[0], path) if roots and path.suffix == ".txt" else None


def _read_image_set(path: Path) -> set[str]:
    """A line is a clip's name or, in DAVIS 2016, the paths of a frame and of its annotation."""
    try:
        with translate_read_errors(path):
            lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    entries = [PurePosixPath(line.strip()) for line in lines if line.strip()]
    if not entries:
        raise InputError(f"{path} is empty, expected one clip name per line")
    return {entry.parent.name if FRAMES in entry.parts else entry.name for entry in entries}


def _list_nested_clips(directory: Path) -> list[Path]:
    """Return the subdirectories, or an empty list if `directory` itself contains images."""
    has_images = any(path.suffix.lower() in IMAGE_SUFFIXES for path in directory.iterdir())
    return [] if has_images else _list_subdirectories(directory)


def _list_subdirectories(directory: Path) -> list[Path]:
    return sorted(filter(Path.is_dir, directory.glob("[!.]*")), key=get_natural_sort_key)
