"""Finding audio, images and features, in folders and zips, and telling which a corpus holds."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sameid.core.errors import SameIdError
from sameid.features.archives import members, split_archive
from sameid.features.audio import EXCERPT
from sameid.io.files import PathLike
from sameid.io.kaldi import split_entry

# Some of these cannot be read, which must be said rather than passed over.
_ENDINGS = {
    "speech": "aac aif aifc aiff amr au caf flac m4a mp3 mp4 nist oga ogg opus rf64 snd sph voc w64"
    " wav wave webm wma",
    "face": "avif bmp gif heic heif jfif jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp",
    "features": "ark fbank fbk fea hdf5 htk mfc mfcc npy npz plp",
}
_KINDS = {f".{ending}": kind for kind, endings in _ENDINGS.items() for ending in endings.split()}
KEYED_ENTRY = re.compile(r"(?is)(.*\.(?:ark|scp)):(\S+)")
"""A matrix of Kaldi's, by its file and key."""


def file_of(sample: PathLike) -> Path:
    """The file that a sample is read from: itself, unless it names an excerpt or a Kaldi entry."""
    name = os.fsdecode(sample)
    if os.path.isfile(name):  # noqa: PTH113
        return Path(name)
    found = EXCERPT.fullmatch(name) or KEYED_ENTRY.fullmatch(name)
    return Path(found[1] if found else split_entry(name)[0])


def kind_of_file(path: str) -> str | None:
    """``speech``, ``face`` or ``features``, by the name's ending."""
    if "#t=" in path and EXCERPT.fullmatch(path):
        return "speech"
    if ":" in path and KEYED_ENTRY.fullmatch(path):
        return "features"
    return _KINDS.get(path[path.rfind(".") :].lower())


def kind_of(paths: Iterable[str], source: object) -> str | None:
    """What all these files hold, if their names say."""
    examples = {kind: path for path in reversed(list(paths)) if (kind := kind_of_file(path))}
    if len(examples) > 1 and (features := examples.pop("features", None)):
        raise SameIdError(
            f"{source} mixes features ({features}) with audio or images"
            f" ({min(examples.values())}); keep them apart"
        )
    if len(examples) > 1:
        raise SameIdError(
            f"{source} mixes audio ({examples['speech']}) and images ({examples['face']}); keep"
            " them apart, or pair them in a protocol with the columns face and voice"
        )
    return next(iter(examples), None)


def is_folder(path: Path) -> bool:
    """Whether this is a folder, a zip, or a folder in a zip."""
    return path.is_dir() or split_archive(path) is not None


def list_media(folder: Path) -> list[str]:
    """Audio and images at any depth, sorted, relative to the folder, hidden ones apart.

    Where there are none, the files of features.
    """
    names: Iterable[str] = _walk(folder)
    if inside := split_archive(folder):
        start = f"{inside[1]}/" * bool(inside[1])
        names = (x.removeprefix(start) for x in members(inside[0]) if x.startswith(start))
    shown = [x for x in names if kind_of_file(x) and not any(map(_is_hidden, x.split("/")))]
    media = [x for x in shown if kind_of_file(x) != "features"]
    return sorted(media or shown, key=lambda name: (name.split("/")[:-1], name))


def root_beside(listing: Path, example: str) -> Path:
    """A list's own folder; or, if ``example`` is not there, the only zip in that folder."""
    folder = listing.parent
    if (folder / example).exists() or split_archive(folder / example):
        return folder
    archives = list(folder.glob("*.zip"))
    return archives[0] if len(archives) == 1 and example in members(archives[0]) else folder


def _is_hidden(name: str) -> bool:
    return name[:1] in (".", "") or name == "__MACOSX"


def _walk(folder: Path) -> Iterator[str]:
    seen = set()
    for place, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(place)
        folders[:] = sorted(x for x in folders if not _is_hidden(x) and real not in seen)
        seen.add(real)
        within = Path(place).relative_to(folder)
        yield from ((within / name).as_posix() for name in names)
