"""A Kaldi data directory, as a protocol. Its rows keep the utterances' ids as their names."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import polars as pl

from sameid.core.errors import SameIdError, warn
from sameid.features.audio import excerpt_name
from sameid.io import kaldi
from sameid.io.folders import Row, as_table, split_people
from sameid.io.protocol import Protocol
from sameid.io.tables import LINE

_SOURCES = "wav.scp", "feats.scp"


class _Line(NamedTuple):
    number: int
    words: list[str]


def is_kaldi_data(path: Path) -> bool:
    """Whether this is a data directory, or the one of its lists that the samples must come from."""
    if path.is_dir():
        return any((path / name).is_file() for name in ("utt2spk", *_SOURCES))
    return path.name in _SOURCES and path.is_file()


def training_data(path: Path, keyed: bool = False) -> Protocol:
    """Every utterance, as the train group. If ``keyed``, no samples are looked for."""
    data = _Directory(path)
    rows = [(x, name, "train", "") for name, ids in data.people.items() for x in ids]
    return data.protocol(rows, None, keyed)


def split_data(path: Path, train: bool, root: Path | None, keyed: bool) -> Protocol:
    """Split by person, like a folder. Relative paths start at ``root``, if it is given."""
    data = _Directory(path)
    return data.protocol(split_people(data.people, data.session_of, train, path), root, keyed)


class _Directory:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path if path.is_dir() else path.parent
        if not (self.folder / "utt2spk").is_file():
            raise SameIdError(f"{self.folder} has no utt2spk to say who speaks in each utterance")
        self.speakers = self._table("utt2spk", "utterance speaker")
        if not self.speakers:
            raise SameIdError(f"{self.folder / 'utt2spk'} is empty")
        self.segments = self._table("segments", "utterance recording start end", optional=1)
        if self.segments:
            self._check_covers("segments", self.segments)
        self.people: dict[str, list[str]] = {}
        for utterance, line in sorted(self.speakers.items()):
            self.people.setdefault(normalize("NFC", line.words[0]), []).append(utterance)
        self.people = dict(sorted(self.people.items()))

    def session_of(self, utterance: str) -> str:
        """The recording that it is cut from, if any."""
        return self.segments[utterance].words[0] if self.segments else ""

    def protocol(self, rows: list[Row], root: Path | None, keyed: bool) -> Protocol:
        table = as_table(rows)
        ids = table["path"].to_list()
        table = table.with_columns(pl.Series(LINE, [self.speakers[x].number for x in ids]))
        if self.segments:
            table = table.with_columns(session=pl.Series(map(self.session_of, ids)))
        if genders := self._table("spk2gender", "speaker gender"):
            known = {normalize("NFC", x): line.words[0].lower() for x, line in genders.items()}
            table = table.with_columns(gender=pl.col("identity").replace_strict(known, default=""))
        protocol = Protocol(table, self.folder, str(self.folder / "utt2spk"))
        if keyed:
            return protocol
        return protocol.reading(pl.col("path").replace_strict(self._samples(root)))

    def _samples(self, root: Path | None) -> dict[str, str]:
        """Each utterance's audio or features, named so that it is found from anywhere."""
        source = self._source()
        entries = self._unique(source, list(kaldi.scp_entries(source, root)))
        if source.name == "feats.scp" or not self.segments:
            self._check_covers(source.name, entries)
            return {x: entries[x].words[0] for x in self.speakers}
        return {x: self._excerpt(self.segments[x], entries) for x in self.speakers}

    def _source(self) -> Path:
        if self.path != self.folder:
            return self.path
        audio, features = (self.folder / name for name in _SOURCES)
        if not features.is_file():
            if not audio.is_file():
                raise SameIdError(
                    f"{self.folder} has neither wav.scp nor feats.scp; vectors need --embeddings"
                )
            return audio
        if not audio.is_file():
            return features
        if any(kaldi.is_command(rest) for _, rest, _ in kaldi.read_lines(audio)):
            warn(f"{audio} holds commands, and sameid runs none, so feats.scp is used")
            return features
        return audio

    def _excerpt(self, segment: _Line, recordings: Mapping[str, _Line]) -> str:
        place = f"{self.folder / 'segments'}, line {segment.number}"
        recording, *numbers = segment.words
        if recording not in recordings:
            raise SameIdError(f"{place}: the recording {recording!r} is not in wav.scp")
        try:
            start, end, channel = float(numbers[0]), float(numbers[1]), [*map(int, numbers[2:])]
        except ValueError:
            start, end, channel = math.nan, math.nan, []
        if not 0 <= start < 1e9 or not (start < end < 1e9 or end == -1) or min([0, *channel]) < 0:
            raise SameIdError(
                f"{place}: expected a start and a later end in seconds, and perhaps a channel, not"
                f" {' '.join(numbers)!r}"
            )
        file = recordings[recording].words[0]
        return excerpt_name(file, start, None if end == -1 else end, *channel)

    def _table(self, name: str, layout: str, optional: int = 0) -> dict[str, _Line]:
        """A file's lines by their first word; none if there is no such file."""
        path, width = self.folder / name, layout.count(" ")
        lines = list(kaldi.read_lines(path)) if path.is_file() else []
        table = {x: _Line(n, rest.split()) for x, (n, (rest,)) in self._unique(path, lines).items()}
        for number, words in table.values():
            if not width <= len(words) <= width + optional:
                raise SameIdError(f"{path}, line {number}: expected '{layout}'")
        return table

    @staticmethod
    def _unique(path: Path, lines: list[tuple[str, str, int]]) -> dict[str, _Line]:
        table: dict[str, _Line] = {}
        for key, rest, number in lines:
            if (first := table.setdefault(key, _Line(number, [rest])).number) != number:
                raise SameIdError(f"{path}, lines {first} and {number}: {key!r} is listed twice")
        return table

    def _check_covers(self, name: str, table: Mapping[str, _Line]) -> None:
        if missing := [x for x in self.speakers if x not in table]:
            more = f" (nor are {len(missing) - 1} more)" * (len(missing) > 1)
            raise SameIdError(
                f"{self.folder / 'utt2spk'}, line {self.speakers[missing[0]].number}:"
                f" {missing[0]!r} is not in {name}{more}; Kaldi's fix_data_dir.sh drops such lines"
            )
        if spare := len(table) - len(self.speakers):
            warn(f"{spare} lines of {self.folder / name} are not in utt2spk, and are left out")
