"""``sameid enroll`` and ``sameid remove``."""

from pathlib import Path
from typing import Annotated

import typer

from sameid.cli.output import Embeddings, GalleryFile, Json, print_json


def enroll(
    gallery: GalleryFile,
    files: Annotated[
        list[str],
        typer.Argument(help="With --name, one person's files; else folders or lists of people."),
    ],
    name: Annotated[str | None, typer.Option(help="Whose files these are.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The model that a new gallery starts from.")
    ] = None,
    embeddings: Embeddings = None,
    json: Json = False,
) -> None:
    """Add people to a gallery, or more samples of people who are in it."""
    import sameid
    from sameid.experiment import people, stored

    if model is None and not gallery.exists():
        raise sameid.SameIdError(f"there is no gallery {gallery}; to start one, give --model")
    if name is not None and not name.strip():
        raise sameid.SameIdError("--name is empty")
    new = None if model is None else stored.gallery_of(sameid.load(model), model).emptied()
    names: list[str] = []
    with sameid.progress(), sameid.edit(gallery, default=new) as thing:
        known = stored.as_gallery(thing, gallery)
        if new is not None and known is not new and not stored.score_alike(known, new):
            raise sameid.SameIdError(
                f"{gallery} was made with another model than {model}; leave out --model, or start"
                " a new gallery"
            )
        before = len(known)
        for source in files if name is None else ():
            protocol = people.listed_people(source, "role", "enrol", embeddings is not None)
            samples = people.listed_samples(known, protocol, embeddings)
            names += (listed := protocol.table["identity"].to_list())
            known.add(samples, [stored.identity_in(known, x) for x in listed])
        if name is not None:
            samples = people.samples_of_one(known, files, embeddings)
            names = [name] * len(samples)
            known.add(samples, [stored.identity_in(known, name.strip())] * len(samples))
    counts = {"samples": len(names), "enrolled": len(set(names)), "new": len(known) - before}
    if json:
        print_json(counts | {"people": len(known)})
    else:
        whom = name or f"{counts['enrolled']} people ({counts['new']} new)"
        print(
            f"Enrolled {whom} from {len(names)} sample{'s' * (len(names) > 1)};"
            f" {gallery} has {len(known)} in all."
        )


def remove(
    gallery: GalleryFile,
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Whom to forget.")],
    json: Json = False,
) -> None:
    """Take people out of a gallery, with all that it holds of them."""
    import sameid
    from sameid.experiment import stored

    with sameid.edit(gallery) as thing:
        known = stored.as_gallery(thing, gallery)
        known.remove([stored.identity_in(known, name) for name in names])
    if json:
        print_json({"removed": names, "people": len(known)})
    else:
        print(f"Removed {', '.join(names)}; {gallery} has {len(known)} left.")
