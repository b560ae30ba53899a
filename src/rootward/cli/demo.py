from __future__ import annotations

import re
import sysconfig
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rootward.cli.output import show_figures, show_table

if TYPE_CHECKING:
    from rootward.structures import Structures

VERBS = ("get", "set", "is", "add", "read", "write", "close", "parse", "check", "format")
NOT_THE_LIBRARY = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings", "pydoc_data"}


@click.command("demo")
@click.option("--source", type=click.Path(exists=True, file_okay=False), help="Another folder of Python code.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", help="[default: 0]")
def command(source: str | None, seed: int) -> None:
    """Learn the verb that a function's name starts with, from Python's own library. Needs no download."""
    import numpy as np

    from rootward.estimators import Classifier
    from rootward.training.baselines import baseline_scores
    from rootward.training.splits import Examples
    from rootward.training.targets import find_labels

    folder = Path(source or sysconfig.get_path("stdlib"))
    click.echo(f"Reading the functions in {folder}", err=True)
    functions = _functions(folder)
    held_out = np.array([zlib.crc32(module.encode()) % 4 == 0 for module in functions.globals["module"]])
    if held_out.all() or not held_out.any():
        raise click.ClickException(f"{folder} has too few modules to hold some out. Give a larger folder.")
    train, test = functions[~held_out], functions[held_out]
    # With so few functions, none is spared for early stopping, and several short runs are averaged.
    settings: Any = {"epochs": 5, "validation_fraction": 0, "ensemble": 4}
    model = Classifier(use=["kind", "text", "field"], random_state=seed, verbose=True, **settings).fit(train, "verb")
    known, unknown = (Examples.of(part, find_labels(part, "verb")) for part in (train, test))
    baselines = baseline_scores(model.encoder_, model.target_, known, unknown, seed)

    click.echo(f"Which of these does a function's hidden name start with: {', '.join(VERBS)}?")
    click.echo(f"Trained on {len(train):,} syntax trees, and tested on {len(test):,} from other modules:")
    show_figures(
        {
            "recursive network": model.evaluate(test),
            "boosting on counts, without the shape": baselines["boosting"],
            "always the commonest verb": baselines["constant"],
        }
    )
    click.echo("\nSome of the test functions, drawn at random:")
    sample = test[np.random.default_rng(seed).permutation(len(test))[:8]]
    rows = zip(sample.globals["module"], sample.globals["name"], model.predict(sample), strict=True)
    show_table([("module", "hidden name", "guess"), *rows], "  ")


def _functions(folder: Path) -> Structures:
    """The functions whose names start with one of the verbs, with the globals `verb` and `module`."""
    import numpy as np

    from rootward import formats

    files = [str(path) for path in _python_files(folder)]
    if not files:
        raise click.ClickException(f"{folder} holds no Python source. Give a folder that does with --source.")
    functions = formats.read(files, "python", by="function", on_error="skip")
    verbs = np.array([_verb(name) for name in functions.globals["name"]], object)
    functions.globals["verb"] = verbs
    functions.globals["module"] = [Path(file).relative_to(folder).parts[0] for file in functions.globals["file"]]
    return functions[np.isin(verbs, VERBS)]


def _python_files(folder: Path) -> list[Path]:
    tops = [path for path in folder.iterdir() if path.name not in NOT_THE_LIBRARY]
    files = [file for top in tops for file in ([top] if top.suffix == ".py" else top.rglob("*.py"))]
    return sorted(file for file in files if NOT_THE_LIBRARY.isdisjoint(file.relative_to(folder).parts))


def _verb(name: str) -> str:
    match = re.match(r"_?([a-z]+)", name.rpartition(".")[2])
    return match[1] if match else ""
