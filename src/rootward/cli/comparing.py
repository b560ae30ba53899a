"""What `--pairs` and `--rank-by` add to `train`, `evaluate` and `predict`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from rootward.cli.options import Command

if TYPE_CHECKING:
    from rootward.structures import Structures

pairs_option = click.option("--pairs", metavar="FILE", help="A table of pairs of structures: id, id and label.")
_TRAINING = (
    pairs_option,
    click.option("--ordered-pairs", is_flag=True, help="With --pairs: the label depends on which is first."),
    click.option("--rank-by", metavar="COLUMN", help="Learn the order of the structures that share this value."),
    click.option(
        "--best", type=click.Choice(["lowest", "highest"]), help="Which target ranks first.  [default: lowest]"
    ),
)


def training_options(command: Command) -> Command:
    for option in reversed(_TRAINING):
        command = option(command)
    return command


class Comparison(NamedTuple):
    pairs: str | None = None
    ordered_pairs: bool = False
    rank_by: str | None = None
    best: str | None = None

    @classmethod
    def taken_from(cls, params: dict[str, Any]) -> Comparison:
        """Remove these options from a command's."""
        found = cls(*map(params.pop, cls._fields))
        if found.pairs and found.rank_by:
            raise click.UsageError("give either --pairs or --rank-by.")
        if (found.ordered_pairs and not found.pairs) or (found.best and not found.rank_by):
            raise click.UsageError("--ordered-pairs goes with --pairs, and --best with --rank-by.")
        return found

    @classmethod
    def for_model(cls, model: Any, pairs: str | None) -> Comparison:
        if bool(pairs) != (getattr(model, "level_", None) == "pairs"):
            raise click.UsageError(
                "this model was not trained on pairs." if pairs else "this model needs --pairs FILE."
            )
        return cls(
            pairs, not getattr(model, "symmetric", True), getattr(model, "by", None), getattr(model, "best", None)
        )

    def going_on_from(self, start: Any) -> Comparison:
        """What is left open is as `start` was trained."""
        if self.pairs and start.level_ != "pairs":
            return self
        earlier = self.for_model(start, self.pairs)
        return Comparison._make(ours or theirs for ours, theirs in zip(self, earlier, strict=True))

    def refuse(self, **others: Any) -> None:
        if self.pairs and (name := next(filter(others.get, others), None)):
            raise click.UsageError(f"--{name} cannot be used with --pairs.")

    def reading(self, target: Sequence[str]) -> dict[str, Any]:
        """The option of `rw.read` that names the fields which must be columns of whole structures."""
        return {"target": [*target, *filter(None, [self.rank_by])]} if target and not self.pairs else {}

    def read_pairs(self, structures: Structures, target: Sequence[str] = ()) -> Any:
        from rootward.formats.pairs import read_pairs

        if len(target) > 1:
            raise click.UsageError("pairs have one label, so give --target at most once.")
        return read_pairs(self.pairs, structures, *target)

    def estimator(self, structures: Structures, target: list[str], task: str | None, params: dict[str, Any]) -> Any:
        """An estimator and its `y`, or None if the task is neither pairs nor a ranking."""
        given = {name: value for name, value in params.items() if value is not None}
        if self.pairs:
            from rootward.estimators.matcher import Matcher

            return Matcher(verbose=True, task=task, symmetric=not self.ordered_pairs, **given), self.read_pairs(
                structures, target
            )
        if not (self.rank_by and target):
            return None
        if task == "classification" or "class_weight" in given:
            raise click.UsageError("--rank-by orders by a number, so it takes no classes.")
        from rootward.estimators.ranker import Ranker

        return Ranker(verbose=True, by=self.rank_by, best=self.best or "lowest", **given), target

    def predictions(self, model: Any, structures: Structures, asked: dict[str, Any]) -> dict[str, Any]:
        ids = structures.globals["id"]
        if self.pairs:
            pairs = self.read_pairs(structures)
            ends = {"first": ids[pairs.ends[:, 0]], "second": ids[pairs.ends[:, 1]]}
            return ends | model.predict_table(structures, pairs, **asked)
        table = model.predict_table(structures, **asked)
        ranks = model.ranks_of(table["prediction"], structures)
        return {"id": ids, "group": structures.globals[model.by], "rank": ranks} | table
