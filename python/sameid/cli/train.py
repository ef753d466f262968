"""``sameid train`` and ``sameid calibrate``."""

from pathlib import Path
from typing import Annotated

import typer

from sameid.cli.info import print_calibration
from sameid.cli.output import Embeddings, Force, Json, Settings, print_json
from sameid.cli.scale import Cluster, Memory, NoCache, settings_and_search, working


def command(
    data: Annotated[
        Path, typer.Argument(help="A folder of people, a list, or a protocol with a train group.")
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The file to write.")],
    system: Annotated[
        str, typer.Option(metavar="NAME", help="A recipe, such as isv, or a TOML file.")
    ] = "default",
    setting: Settings = None,
    embeddings: Embeddings = None,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Leave unusable files out.")
    ] = False,
    memory: Memory = None,
    cluster: Cluster = None,
    no_cache: NoCache = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Train and calibrate a model, and say what errors to expect of it."""
    import sameid
    from sameid.core.reporting import remark
    from sameid.io.files import check_writable

    check_writable(out, force)
    settings, search = settings_and_search(setting)
    if search:
        raise sameid.SameIdError(
            f"--set {min(search)}: train takes one value; sameid run compares several on dev"
        )
    with working(memory, cluster):
        model = sameid.train(
            data,
            system,
            settings,
            embeddings=embeddings,
            skip_unreadable=skip_unreadable,
            cache=not no_cache,
        )
        sameid.save(model, out, overwrite=force)
        remark(f"The model is in {out}")
    found = model.decider_.describe() if model.decider_ else None
    print_json({"model": str(out), "calibration": found}) if json else print_calibration(found)


def calibrate(
    model: Annotated[
        Path, typer.Argument(help="A model, a gallery, or another toolkit's back end.")
    ],
    data: Annotated[
        Path,
        typer.Argument(help="People it was not trained on: a folder, a list, or a protocol's dev."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The file to write; with --force it may be MODEL.")
    ],
    embeddings: Embeddings = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Teach a model or a gallery to decide, on samples like those it will meet."""
    import sameid
    from sameid.experiment import people, stored
    from sameid.io.editing import locked
    from sameid.io.files import check_writable
    from sameid.io.protocol import sessions_of

    check_writable(out, force)
    protocol = people.listed_people(data, "group", "dev", embeddings is not None)
    with locked(out), sameid.progress():
        system = stored.as_system(sameid.load(model), model)
        samples = people.listed_samples(stored.gallery_of(system, model), protocol, embeddings)
        system.calibrate(samples, protocol.table["identity"], sessions_of(protocol.table))
        sameid.save(system, out, overwrite=force)
    decider = stored.gallery_of(system, model).decider
    found = decider.describe() if decider else None
    print_json({"model": str(out), "calibration": found}) if json else print_calibration(found)
