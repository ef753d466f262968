"""The folder that a run writes: what may be replaced there, and the order of writing."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from sameid.core.errors import SameIdError
from sameid.io.files import check_writable, remove_partials, writing
from sameid.io.protocol import TESTED, Protocol
from sameid.io.scores import write_scores
from sameid.io.storage import save

FUSION = "fusion"
_FORMS = "csv", "parquet"
_MARK = ".sameid-run"  # in a folder that a run has written, and may write again


@dataclass(frozen=True)
class RunFolder:
    """For the systems of these ``names``. A ``split`` that the run made is written there too."""

    path: Path
    names: Sequence[str]
    split: Protocol | None = None
    parquet: bool = False

    def claim(self, overwrite: bool) -> None:
        """Refuse to replace files that no run has written."""
        existing = next(x for x in (self.path, *self.path.absolute().parents) if x.exists())
        if not existing.is_dir():
            raise SameIdError(f"{existing} is a file; --out needs a folder")
        for file in self._own_files():
            if file.exists():
                check_writable(file, overwrite or (self.path / _MARK).exists())

    def write_models(self, models: Mapping[str, Any]) -> None:
        """The first of the two steps of writing."""
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _MARK).touch()
        (self.path / "results.json").unlink(missing_ok=True)  # it must never describe other models
        for file in self._own_files():
            remove_partials(file)  # of a run that was killed
        if self.split is not None:
            self.split.write(self.path / "protocol.csv")
        for name, model in models.items():
            (self.path / name).mkdir(exist_ok=True)
            save(model, self.path / name / "model.h5", overwrite=True)

    def write_results(
        self, scores: Mapping[str, Mapping[str, pl.DataFrame]], page: str, results: dict[str, Any]
    ) -> None:
        """Each system's table for each group, the report, and lastly ``results.json``."""
        for name, tables in scores.items():
            (self.path / name).mkdir(parents=True, exist_ok=True)
            for group, form in itertools.product(TESTED, _FORMS):
                path = self.path / name / f"scores-{group}.{form}"
                if group in tables and form == _FORMS[self.parquet]:
                    write_scores(tables[group], path, overwrite=True)
                else:
                    path.unlink(missing_ok=True)
        text = json.dumps(results, indent=2, allow_nan=False) + "\n"
        for file, content in ("report.html", page), ("results.json", text):
            with writing(self.path / file, overwrite=True) as partial:
                partial.write_text(content, encoding="utf-8")

    def _own_files(self) -> list[Path]:
        each = "model.h5", *(f"scores-{group}.{form}" for group in TESTED for form in _FORMS)
        own = [f"{name}/{file}" for name in [*self.names, FUSION] for file in each]
        tops = ["results.json", "report.html", *["protocol.csv"] * (self.split is not None)]
        return [self.path / name for name in (*tops, *own)]
