"""The ``sameid`` command: it parses, calls the library and prints.

Commands import the library inside their bodies, so that ``--help`` starts quickly.
"""

import atexit
import gc
import sys
import traceback
import warnings
from typing import Annotated

import typer

from sameid.cli import convert, decide, demo, evaluate, fuse, gallery, info, run, score, train

app = typer.Typer(
    help="Is this the same person? Recognition from voices, faces or embeddings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.command)
app.command("run")(run.command)
app.command("train")(train.command)
app.command("calibrate")(train.calibrate)
app.command("enroll")(gallery.enroll)
app.command("remove")(gallery.remove)
app.command("verify")(decide.verify)
app.command("identify")(decide.identify)
app.command("compare")(decide.compare)
app.command("score")(score.command)
app.command("eval")(evaluate.command)
app.command("fuse")(fuse.command)
app.command("convert")(convert.command)
app.command("info")(info.command)


def _show_version(wanted: bool) -> None:
    if wanted:
        import sameid

        print(f"sameid {sameid.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    """The entry point: ``execute``, in a process that does nothing else."""
    if {*sys.argv[1:2]} & {"verify", "compare", "info"}:
        gc.disable()  # these are mostly imports, and collecting is a fifth of their time
    atexit.register(gc.freeze)  # spares the last collection
    execute()


def execute() -> None:
    """Run the command. Bad input ends with a message and status 2, and no decision with 3."""
    warnings.showwarning = _show_warning
    try:
        app(prog_name="sameid")
    except Exception as error:
        from sameid import NoDecision, SameIdError

        if not isinstance(error, SameIdError | OSError | MemoryError):
            traceback.print_exc()  # sameid's fault; Python's own status 1 would mean "rejected"
        print(f"error: {error}", file=sys.stderr)
        sys.exit(3 if isinstance(error, NoDecision) else 2)
