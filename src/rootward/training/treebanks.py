"""Parse trees as labelled spans of words: from trees to spans and back, and the scores that compare them."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rootward.engine.search.gold import require_trees
from rootward.errors import DataError
from rootward.formats.reader import forest, objects, parents_by_depth
from rootward.structures import Structures, topology
from rootward.structures.levels import jit
from rootward.training.vocabulary import is_missing

PUNCTUATION_TAGS = (",", ".", ":", "``", "''", "-LRB-", "-RRB-", "HYPH")
_FUNCTION_TAGS = re.compile(r"(?<=[A-Z])[-=].*")


class Brackets(NamedTuple):
    """Sentences with labelled spans. Words are numbered over all sentences.

    Spans are in the order in which their brackets open. The node that holds a word is not among them.
    """

    lengths: np.ndarray  # of each sentence
    words: np.ndarray
    tags: np.ndarray  # of each word
    start: np.ndarray  # each span's first word
    end: np.ndarray  # the word after its last
    labels: np.ndarray

    @classmethod
    def of(cls, trees: Structures) -> Brackets:
        """The spans of a treebank, without traces (`-NONE-`) and without function tags (`NP-SBJ` is `NP`)."""
        require_trees(trees)
        trees = trees.subtrees(trees.roots)  # numbers the nodes in reading order
        is_leaf, words = trees.arity == 0, trees.nodes["word"]
        labels = objects(trees.nodes["label"].tolist() if "label" in trees.nodes else [None] * trees.num_nodes)
        for node in np.flatnonzero(is_leaf == list(map(is_missing, words))).tolist():
            raise DataError(
                f"{trees.place(node)} is {'a leaf without' if is_leaf[node] else 'an inner node with'} a word. A "
                "parser needs phrase-structure trees, whose words are their leaves, as in (NP (DT a) (NN cat))."
            )
        is_word = is_leaf & (labels != "-NONE-")
        start, end = spans(trees, is_word)
        phrases = np.flatnonzero(~is_leaf & (start < end))
        lengths = np.bincount(trees.owner[is_word], minlength=len(trees))
        tags, labels = objects(list(map(_tag, labels[is_word]))), objects(list(map(_category, labels[phrases])))
        return cls(lengths[lengths > 0], words[is_word], tags, start[phrases], end[phrases], labels)

    def trees(self) -> Structures:
        """With the node columns `label` and `word`, as `rw.read` gives a treebank."""
        words = np.arange(len(self.words))
        start, end = np.append(self.start, words), np.append(self.end, words + 1)
        order = start.argsort(kind="stable")
        depths = np.arange(len(order)) - np.sort(end).searchsorted(start[order], "right")
        labels = np.append(self.labels, self.tags)[order].tolist()
        words = np.append(np.full(len(self.start), None), self.words)[order]
        return forest(parents_by_depth(depths), {"label": labels, "word": words})

    def chains(self) -> dict[tuple[int, int], tuple[Any, ...]]:
        """The labels over each span, from the top down."""
        found: dict[tuple[int, int], tuple[Any, ...]] = {}
        for start, end, label in zip(self.start.tolist(), self.end.tolist(), self.labels, strict=True):
            found[start, end] = (*found.get((start, end), ()), label)
        return found


def _tag(label: Any) -> Any:
    """A column of whole numbers is read as floats if one is missing."""
    return None if is_missing(label) else int(label) if isinstance(label, float) and label.is_integer() else label


@cache
def _category(label: Any) -> Any:
    return _FUNCTION_TAGS.sub("", label) if isinstance(label, str) else _tag(label)


def spans(trees: Structures, is_word: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of the first word under each node, and of the word after its last."""
    start = np.where(is_word, is_word.cumsum() - 1, trees.num_nodes)
    end = np.where(is_word, start + 1, 0)
    upwards = trees.heights[trees.parent].argsort(kind="stable")
    _widen(start, end, trees.child[upwards], trees.parent[upwards])
    return start, end


@jit
def _widen(start: np.ndarray, end: np.ndarray, children: np.ndarray, parents: np.ndarray) -> None:
    for edge, child in enumerate(children):
        parent = parents[edge]
        start[parent], end[parent] = min(start[parent], start[child]), max(end[parent], end[child])


def bracket_scores(found: Brackets, gold: Brackets) -> dict[str, float]:
    """Precision, recall and F1 over the whole corpus, and the accuracy of the tags.

    Punctuation is removed first. Spans count once, and only if they hold several words but not the whole sentence.
    """
    before = topology.offsets(np.array(list(map(_is_word, gold.words, gold.tags)), np.int64))
    bounds = before[topology.offsets(gold.lengths)].tolist()
    sentences = set(pairwise(bounds))

    def counted(brackets: Brackets) -> set[tuple[int, int, Any]]:
        listed = zip(before[brackets.start].tolist(), before[brackets.end].tolist(), brackets.labels, strict=True)
        return {span for span in listed if span[1] - span[0] > 1 and span[:2] not in sentences}

    labelled = counted(found), counted(gold)
    ours, theirs = ({span[:2] for span in side} for side in labelled)
    return {
        "unlabelled_f1": _f1(ours, theirs),
        "unlabelled_precision": len(ours & theirs) / len(ours) if ours else 1.0,
        "unlabelled_recall": len(ours & theirs) / len(theirs) if theirs else 1.0,
        "labelled_f1": _f1(*labelled),
        "tag_accuracy": float((found.tags == gold.tags).mean()),
    }


def _f1(ours: set[Any], theirs: set[Any]) -> float:
    return 2 * len(ours & theirs) / (len(ours) + len(theirs)) if ours or theirs else 1.0


def _is_word(word: str, tag: Any) -> bool:
    """By its tag; in a treebank without parts of speech, by its characters."""
    if isinstance(tag, str):
        return tag not in PUNCTUATION_TAGS
    return word not in PUNCTUATION_TAGS and not all(unicodedata.category(letter)[0] == "P" for letter in word)
