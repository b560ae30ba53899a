"""The `rootward` command. Results go to standard output, and progress to standard error.

Commands import the library inside their bodies, so that `--help` and mistakes in options are answered at once.
"""

import atexit
import gc
import os
import warnings
from importlib import import_module
from typing import Any

import click

from rootward import __version__
from rootward.cli.overwriting import protected
from rootward.errors import RootwardError


class Commands(click.Group):
    """Turns a user's mistakes into one message, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
                return super().invoke(ctx)
        except RootwardError as error:
            raise click.ClickException(str(error).replace('Pass on_error="skip"', "Pass --on-error skip")) from None
        except BrokenPipeError:
            raise  # click ends quietly on this one, as `| head` expects
        except OSError as error:
            raise click.ClickException(
                f"{error.filename}: {error.strerror}." if error.filename else str(error)
            ) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="rootward")
def main() -> None:
    """Learn from trees and graphs: query plans, programs, documents, sentences, molecules.

    \b
      rootward inspect plans.jsonl
      rootward train plans.jsonl --target "Execution Time" -o latency.safetensors
      rootward predict latency.safetensors new_plans/ -o predictions.csv
    """


def run() -> None:
    """The program, with settings that only the owner of a process may change."""
    if "OMP_WAIT_POLICY" not in os.environ:  # PyTorch's threads would spin for whole time slices on a busy machine
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    gc.set_threshold(200_000)  # collections among PyTorch's modules, as they load and at exit, would take half a second
    atexit.register(gc.freeze)
    main(prog_name="rootward")


_COMMANDS = "anomalies convert demo embed evaluate explain inspect map models parse predict sample similar train"
for _name in _COMMANDS.split():
    main.add_command(protected(import_module(f"rootward.cli.{_name}").command))
