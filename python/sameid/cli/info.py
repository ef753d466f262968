"""``sameid info``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sameid.cli.output import Json, print_json, print_table

_MOST_NAMES = 50
_IN_BYTES = "memory_budget", "cache_size", "cache_limit"


def command(
    file: Annotated[Path | None, typer.Argument(help="A model or a gallery.")] = None,
    json: Json = False,
) -> None:
    """Say what a file holds or, without one, how sameid runs on this machine."""
    from rich.filesize import decimal

    facts = _installation() if file is None else _contents(file)
    if json:
        print_json(facts)
        return
    for name, value in facts.items():
        if isinstance(value, list):
            more = f" and {len(value) - _MOST_NAMES:,} more" * (len(value) > _MOST_NAMES)
            value = ", ".join(map(str, value[:_MOST_NAMES])) + more
        if name in _IN_BYTES:
            value = decimal(value)
        if name != "calibration":
            print(f"{name.replace('_', ' '):16} {'none' if value in (None, '') else value}")
    if "calibration" in facts:
        print()
        print_calibration(facts["calibration"])


def print_calibration(found: dict[str, Any] | None) -> None:
    """Print the result of ``Decider.describe``."""
    if found is None:
        print("Not calibrated: it gives scores, and no decisions. See sameid calibrate --help.")
        return
    print(f"Calibrated on {found['people']} held-out people. On samples like theirs, expect:\n")
    rows = [
        (str(x["samples"]), f"{x['eer']:.1%}", "unknown" if x["frr"] is None else f"{x['frr']:.1%}")
        for x in found["expected"]
    ]
    print_table(["samples enrolled", "EER", "misses at 1% false accepts"], rows, labels=0)
    print(f"\nIt can vouch for false-accept rates from {found['least_false_accept_rate']:.2g} up.")
    if not found["across_sittings"]:
        print(
            "As far as the data say, its same-person trials come from one sitting: expect more"
            " misses on another day or device. A session column, or person/sitting/file folders,"
            " tell sittings apart."
        )


def _installation() -> dict[str, Any]:
    import sameid
    from sameid.core import ISA
    from sameid.core.budget import budget
    from sameid.core.parallel import thread_count
    from sameid.experiment.cache import cache_folder, cache_limit, cache_size

    return {
        "version": sameid.__version__,
        "instruction_set": ISA,
        "threads": thread_count(),
        "memory_budget": budget(),
        "cache": str(cache_folder()),
        "cache_size": cache_size(),
        "cache_limit": cache_limit(),
    }


def _contents(file: Path) -> dict[str, Any]:
    import sameid
    from sameid.core.estimator import is_fitted

    thing = sameid.load(file)
    facts: dict[str, Any] = {"kind": type(thing).__name__}
    if isinstance(thing, dict):
        return facts | {"keys": [*map(str, thing)]}
    if hasattr(thing, "shape"):
        return facts | {"shape": list(thing.shape)}
    gallery = thing.gallery() if isinstance(thing, sameid.System) and is_fitted(thing) else thing
    if not isinstance(gallery, sameid.Gallery):
        return facts | {"settings": " ".join(repr(thing).split())}
    steps = *gallery.front_end, gallery.scorer
    facts["steps"] = [type(step).__name__ for step in steps]
    facts |= (
        {"notes": notes} if (notes := [x.summary_ for x in steps if hasattr(x, "summary_")]) else {}
    )
    facts["normalisation"] = gallery.cohort and gallery.cohort.method
    if gallery is thing:
        facts |= {"people": len(gallery), "identities": gallery.identities.tolist()}
    return facts | {"calibration": gallery.decider and gallery.decider.describe()}
