"""Going on from a trained model. Its scales stay, and its vocabularies, classes and weights grow.

A new value starts with the weights of the unknown one, so the grown network first predicts what the old one did.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rootward.errors import DataError
from rootward.structures import Structures
from rootward.training.columns import Recipe, TableEncoder
from rootward.training.encoder import Encoder
from rootward.training.familiarity import Familiarity
from rootward.training.network import Blueprint, Network
from rootward.training.scales import Scale, as_numbers, on_host
from rootward.training.selection import LEVELS
from rootward.training.shortcuts import Presence
from rootward.training.targets import Amounts, Classes, Labels, Target, class_names
from rootward.training.vocabulary import LARGEST, Vocabulary, choose_entries, spelled, tokens, words

HEAD = ("readout.", "shortcut.")  # the weights that belong to a target; the others are the encoder


def grown_encoder(old: Encoder, structures: Structures, min_count: int) -> Encoder:
    state = old.state()
    recipes = {
        level: [_grown(recipe, getattr(structures, level), min_count) for recipe in state["recipes"][level]]
        for level in LEVELS
    }
    return Encoder(old.use, old.ignore, min_count, old.vectors).restore(state | {"recipes": recipes})


def _grown(recipe: Recipe, table: Any, min_count: int) -> Recipe:
    if "entries" not in recipe:
        return recipe
    column, known = on_host(table[recipe["column"]]), Vocabulary(recipe["entries"], 0)
    values = column.tolist()
    if recipe["kind"] == "words":
        values = [word for value in values for word in (tokens if recipe["spaces"] else words)(value)]
    elif recipe["kind"] == "keyed":
        amounts = as_numbers(column, recipe["column"])
        values, amounts = table[recipe["key"]][amounts == amounts].tolist(), amounts[amounts == amounts]
    new = [entry for entry in choose_entries(values, min_count) if known[entry] == known.unknown]
    entries = [*recipe["entries"], *new][:LARGEST]
    if recipe["kind"] != "keyed":
        return recipe | {"entries": entries}
    rows = np.array(Vocabulary(entries, 0).rows(values), np.int64)
    scales = [Scale.fit(amounts[rows == row]) for row in range(known.end, len(entries) + 2)]
    return recipe | {"entries": entries, "scales": [*recipe["scales"], *scales]}


def grown_target(old: Target, labels: Labels, criterion: str | None) -> Target:
    """The same scales, or the same classes and then any new ones."""
    if isinstance(old, Amounts):
        target = Amounts(old.logs, old.scales, criterion or old.criterion)
        if (np.isnan(target.encode(labels)) & labels.known()).any():
            raise DataError("the model predicts a positive amount, but a new label is 0 or less. Train a new model.")
        return target
    classes = []
    for names, column in zip(old.classes, labels.values, strict=True):
        known = set(map(spelled, names.tolist()))
        classes.append([*names.tolist(), *(name for name in class_names(column) if spelled(name) not in known)])
    if old.outputs > 1 and max(map(len, classes)) > old.shape[1]:
        raise DataError("a model with several outputs cannot learn further classes. Train a new model.")
    return Classes(classes, criterion or old.criterion)


def grown_blueprint(old: Blueprint, new: Blueprint) -> Blueprint:
    return old._replace(kinds=new.kinds, kind_names=new.kind_names, per_node=new.per_node)


def grown_familiarity(old: Familiarity, new: Familiarity, before: Encoder, after: Encoder) -> Familiarity:
    """What is familiar from either training."""
    arrays = {name: array.copy() for name, array in new.arrays.items()}
    for name, theirs in old.arrays.items():
        (level, part), ours = name.split("."), arrays[name]
        if theirs.size and part != "numbers":
            theirs = theirs[:, _sources(before.tables[level], after.tables[level])]
        if theirs.size and part == "closed":
            ours &= theirs
        elif theirs.size:
            ours[0], ours[1] = np.minimum(ours[0], theirs[0]), np.maximum(ours[1], theirs[1])
    return Familiarity(arrays)


@torch.no_grad()
def inherit(network: Network, old: Network, before: Encoder, after: Encoder, head: bool) -> None:
    """Give a new network the old one's weights; those of the readout only with `head`."""
    rows = {f"{level}.table.weight": _sources(before.tables[level], after.tables[level]) for level in LEVELS}
    if isinstance(network.shortcut, Presence):
        rows["shortcut.votes"] = rows["nodes.table.weight"]
    kinds, inherited = np.where(np.arange(after.kinds) < before.kinds, np.arange(after.kinds), 1), old.weights()
    for name, weight in network.weights().items():
        if name not in inherited or (name.startswith(HEAD) and not head):
            continue
        source = inherited[name]
        if name in rows:
            tail = source[before.tables[name.partition(".")[0].replace("shortcut", "nodes")].table_size :]
            source = torch.cat([source[rows[name]], tail])
        elif source.shape[:1] == (before.kinds,) and weight.shape[:1] == (after.kinds,):
            source = source[kinds]
        corner = tuple(slice(min(ours, theirs)) for ours, theirs in zip(weight.shape, source.shape, strict=True))
        weight[corner] = source[corner].to(weight.device)


def freeze(network: Network, before: Encoder, after: Encoder) -> dict[Tensor, Tensor]:
    """Fix all but the readout and the embeddings of new values. Returns the paces that keep the old rows still."""
    for name, weight in network.named_parameters():
        weight.requires_grad_(name.startswith(HEAD))
    for layer in network.body.modules():
        if isinstance(layer, nn.BatchNorm1d):
            layer.momentum = 0.0
    paces = {}
    for level in LEVELS:
        if after.tables[level].table_size > before.tables[level].table_size:
            table = getattr(network, level).table.weight.requires_grad_()
            is_new = np.ones(len(table))
            is_new[np.unique(_sources(before.tables[level], after.tables[level]), return_index=True)[1]] = 0
            paces[table] = table.new_tensor(is_new[:, None])
    return paces


def _sources(old: TableEncoder, new: TableEncoder) -> np.ndarray:
    """For each row of the new embedding table, the old row that it starts from."""
    sources = np.arange(new.table_size) - (new.table_size - old.table_size)  # sparse columns come last, and never grow
    for theirs, ours in zip(_vocabularies(old), _vocabularies(new), strict=True):
        rows = np.arange(ours.end - ours.first) + theirs.first
        sources[ours.first : ours.end] = np.where(rows < theirs.end, rows, theirs.unknown)
    return sources


def _vocabularies(table: TableEncoder) -> list[Vocabulary]:
    return [*table.categories.values(), *(found[1] for found in table.phrases), *(found[1] for found in table.keyed)]
