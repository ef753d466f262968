"""``sameid verify``, ``identify`` and ``compare``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from sameid.cli.output import Embeddings, GalleryFile, Json, print_json, print_table

_BEYOND = "beyond the calibration data"


def verify(
    gallery: GalleryFile,
    name: Annotated[str, typer.Argument(help="Who the sample claims to be.")],
    file: Annotated[str, typer.Argument(help="The sample.")],
    false_accept_rate: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="The share of impostors to let in; 0.01 by default."),
    ] = None,
    prior: Annotated[
        float | None,
        typer.Option(
            metavar="P", help="The share of true claims. With no rate, least cost decides."
        ),
    ] = None,
    costs: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="MISS FALSE_ACCEPT", help="What each kind of error costs."),
    ] = None,
    defer: Annotated[
        float, typer.Option(metavar="SHARE", help="Leave this share, the least sure, undecided.")
    ] = 0,
    embeddings: Embeddings = None,
    json: Json = False,
) -> None:
    """Is this who it claims to be? Exits with 0 if accepted, 1 if rejected, 3 for no decision."""
    import sameid
    from sameid.experiment import stored

    known = stored.as_gallery(sameid.load(gallery), gallery)
    (sample,) = stored.named_samples(known, [file], embeddings)
    claimed = stored.identity_in(known, name)
    decision = known.verify(
        claimed, sample, false_accept_rate, prior=prior, costs=costs, defer=defer
    )
    if json:
        print_json(asdict(decision))
    else:
        answer = "undecided" if decision.undecided else "accepted" if decision else "rejected"
        print(
            f"{answer} as {name}:"
            f" {_evidence(decision.llr, decision.probability, prior)}"
            + f" ({_BEYOND})"
            * decision.extrapolated
        )
    raise typer.Exit(3 if decision.undecided else 0 if decision else 1)


def identify(
    gallery: GalleryFile,
    files: Annotated[list[str], typer.Argument(help="The samples, each of one person.")],
    k: Annotated[int, typer.Option("--top", "-k", metavar="K", help="How many candidates.")] = 1,
    prior: Annotated[
        float | None,
        typer.Option(metavar="P", help="The share of samples that are of someone enrolled."),
    ] = None,
    embeddings: Embeddings = None,
    json: Json = False,
) -> None:
    """Who is this, or is it nobody in the gallery?"""
    import sameid
    from sameid.experiment import stored

    known = stored.as_gallery(sameid.load(gallery), gallery)
    samples = stored.named_samples(known, files, embeddings)
    found = [
        (file, known.identify(x, k, prior=prior)) for file, x in zip(files, samples, strict=True)
    ]
    if json:
        print_json([{"file": file, "candidates": [*map(asdict, own)]} for file, own in found])
        return
    rows = []
    for file, own in found:
        rows += [
            (
                file,
                str(x.identity),
                _percent(x.probability),
                f"{x.llr:.1f}",
                _BEYOND * x.extrapolated,
            )
            for x in own
        ] or [(file, "(nobody)", "", "", "")]
    print_table(["file", "identity", "probability", "llr", ""], rows, labels=2)


def compare(
    model: Annotated[Path, typer.Argument(help="A model or a gallery.")],
    first: Annotated[str, typer.Argument(metavar="FILE", help="One sample.")],
    second: Annotated[str, typer.Argument(metavar="FILE", help="The other.")],
    embeddings: Embeddings = None,
    json: Json = False,
) -> None:
    """How strong is the evidence that two samples are of one person?"""
    import sameid
    from sameid.experiment import stored
    from sameid.scoring.decisions import probability

    known = stored.gallery_of(sameid.load(model), model)
    llr = known.compare(*stored.named_samples(known, [first, second], embeddings))
    if json:
        print_json({"llr": llr, "probability": probability(llr)})
    else:
        side = "the same person" if llr > 0 else "different people"
        print(f"favours {side}: {_evidence(llr, probability(llr), None)} that they are the same")


def _evidence(llr: float, probability: float, prior: float | None) -> str:
    odds = "even odds" if prior is None else f"a prior of {prior:g}"
    return f"llr {llr:.1f}; at {odds}, probability {_percent(probability)}"


def _percent(probability: float) -> str:
    """Never 0% or 100%, which no calibration can show."""
    if 0.001 <= probability <= 0.999:
        return f"{probability:.1%}"
    return "under 0.1%" if probability < 0.5 else "over 99.9%"
