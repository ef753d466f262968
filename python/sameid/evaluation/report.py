"""The report: one HTML page that needs no other file, and its plots as a PDF."""

import base64
import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import polars as pl
from matplotlib.figure import Figure

import sameid
from sameid.evaluation import plots, summary
from sameid.evaluation.findings import Findings, Pair, main_group
from sameid.evaluation.measures import Evaluation
from sameid.evaluation.summary import Cell, Table

_MOST_PLOTS = 12  # of one kind, and systems in one, which bounds the page's size
_MOST_ROWS = 200
_WORST = 10
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "sameid", "font.size": 10.5, "pdf.fonttype": 42}


class _Plot(NamedTuple):
    section: str
    title: str
    caption: str
    draw: Callable[..., Any]


def render_page(
    systems: Mapping[str, Findings], pairs: Sequence[Pair], title: str, notes: Sequence[str] = ()
) -> str:
    """The report as HTML."""
    results = {
        name: {group: found.results for group, found in system.groups.items()}
        for name, system in systems.items()
    }
    group, evaluations = main_group(systems)
    with _drawing():
        sections = {
            section: [(plot, _as_address(_draw(plot))) for plot in members]
            for section, members in groupby(_plots(systems, pairs), lambda plot: plot.section)
        }
    measures = "eer", "hter", "min_dcf", "actual_dcf", "cllr", "min_cllr", "rank1"
    columns = {f"{name}, {part}": found for name, part, found in summary.groups_of(results)}
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        title=title,
        notes=[*notes, *summary.notes({name: system.notes for name, system in systems.items()})],
        group=group,
        first=next(iter(evaluations.values()), None),
        overview=summary.overview(results, measures),
        comparisons=summary.comparisons(results),
        breakdowns=summary.breakdowns(results),
        details=summary.details(columns),
        sections=sections,
        worst={name: _worst(systems[name].groups[group].trials) for name in evaluations},
        settings={
            name: json.dumps(system.settings, indent=2, default=str, ensure_ascii=False)
            for name, system in systems.items()
            if system.settings
        },
        most_plots=_MOST_PLOTS,
        most_rows=_MOST_ROWS,
        version=sameid.__version__,
    )


def write_plots(systems: Mapping[str, Findings], pairs: Sequence[Pair], path: Path) -> None:
    """The report's plots, one to a page."""
    from matplotlib.backends.backend_pdf import PdfPages

    with _drawing(), PdfPages(path, metadata={"CreationDate": None}) as pages:
        for plot in _plots(systems, pairs):
            figure = _draw(plot)
            figure.axes[0].set_title(plot.title, parse_math=False)
            pages.savefig(figure, dpi=300, bbox_inches="tight")


def _plots(systems: Mapping[str, Findings], pairs: Sequence[Pair]) -> Iterator[_Plot]:
    group, found = main_group(systems)
    best = sorted(found, key=lambda name: found[name].eer)[:_MOST_PLOTS]
    found = {name: evaluation for name, evaluation in found.items() if name in best}
    if found:
        yield from _error_plots(systems, group, found)
    for name, evaluation in found.items():
        yield _Plot("Score distributions", name, "", partial(plots.distributions, evaluation))
    for pair in pairs[: _MOST_PLOTS // 2]:
        draw = partial(plots.scatter, pair.scores, pair.labels, pair.names)
        yield _Plot("System against system", " and ".join(pair.names), "", draw)
    curves = [
        _Plot("Training", f"{name}: {step}", "", partial(plots.training, objective))
        for name, system in systems.items()
        for step, objective in system.curves.items()
        if len(objective) > 1
    ]
    yield from curves[:_MOST_PLOTS]


def _error_plots(
    systems: Mapping[str, Findings], group: str, found: Mapping[str, Evaluation]
) -> Iterator[_Plot]:
    plot = partial(_Plot, "Errors")
    yield plot("DET", "Lower left is better. A dot marks the threshold.", partial(plots.det, found))
    yield plot("ROC", "Upper left is better.", partial(plots.roc, found))
    if all("cllr" in systems[name].groups[group].results for name in found):
        caption = (
            "Solid: the cost of trusting the ratios. Dotted: the least possible. 1 is useless."
        )
        yield plot("Calibration", caption, partial(plots.calibration, found))
    dev = {
        name: tuned.evaluation
        for name in found
        if group == "eval" and (tuned := systems[name].groups.get("dev")) and tuned.evaluation
    }
    if len(dev) == len(found):
        caption = "Errors on eval, at the thresholds that are best on dev."
        yield plot("Expected performance", caption, partial(plots.epc, dev, found))
    caption = (
        "Errors among the trials that are left, when those nearest the threshold are deferred."
    )
    yield plot("Deferral", caption, partial(plots.deferral, found))
    rankings = [evaluation.ranking for evaluation in found.values() if evaluation.ranking]
    if len(rankings) == len(found):
        caption = "How often the right person is among the first candidates."
        yield plot("CMC", caption, partial(plots.cmc, found))
        if not any(ranking.enrolled.all() for ranking in rankings):
            caption = "Naming enrolled people while turning strangers away."
            yield plot("Open-set identification", caption, partial(plots.open_set, found))


@contextmanager
def _drawing() -> Iterator[None]:
    """The same look whatever the user's own settings. The reader's fonts supply any script."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def _draw(plot: _Plot) -> Figure:
    figure = Figure(figsize=(4.6, 3.7))
    plot.draw(ax=figure.add_axes((0.17, 0.14, 0.79, 0.79)))
    return figure


def _as_address(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=130, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _worst(trials: pl.DataFrame) -> dict[str, Table]:
    """The targets that scored lowest and the non-targets that scored highest."""
    names = [name for name in ("model", "probe", "identity") if name in trials.columns]
    tables = {}
    for target, title in (True, "Lowest same-person scores"), (False, "Highest impostor scores"):
        shown = [name for name in names if not (target and name == "identity")]
        ease, kind = pl.col("score") * (1 if target else -1), pl.col("target") == target
        rows = trials.filter(kind & (ease <= ease.filter(kind).bottom_k(_WORST).max()))
        rows = rows.select(*shown, "score")
        rows = rows.sort(ease, maintain_order=True).head(_WORST)
        cells = [
            [*(Cell(str(x)[-200:]) for x in row[:-1]), Cell(f"{row[-1]:.5g}")]
            for row in rows.rows()
        ]
        tables[title] = Table([*shown, "score"], cells, len(shown))
    return tables if names else {}
