"""The `covidscreen` program: its commands, and how it ends when one of them refuses."""

import pkgutil
from typing import Any

import click

from CovidScreenLib.core.installation import __version__
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.itk_files import TemporaryFolderError

REFUSED = 2
INCOMPLETE = 3
"""The result was written, but not all that was asked for."""
COMMANDS = {
    "demo": "analyze:demo",
    "analyze": "analyze:analyze",
    "batch": "cohort:batch",
    "agree": "cohort:agree_command",
    "compare": "analyze:compare",
    "train": "train:command",
    "evaluate": "evaluate:command",
    "classify": "classify:command",
}


class Commands(click.Group):
    """Imports a command's file only when it is called, so that no command pays for another's imports."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(f"CovidScreenLib.cli.{COMMANDS[cmd_name]}") if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Refusal as refusal:
            click.echo(f"Refused: {refusal}", err=True)
            ctx.exit(REFUSED)
        except TemporaryFolderError as error:
            click.echo(f"Refused: {error.strerror}", err=True)
            ctx.exit(REFUSED)


main = Commands("covidscreen", help="Lungs, opacities and a severity grade from a chest CT. Research software.")
click.version_option(__version__, prog_name="covidscreen")(main)
