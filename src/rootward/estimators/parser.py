"""`Parser`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar, Self

import numpy as np
import torch

from rootward.engine.search.merge import check_search
from rootward.errors import DataError
from rootward.estimators.base import as_structures
from rootward.estimators.structural import Lesson, Structural
from rootward.formats.reader import objects
from rootward.formats.sentences import split_tokens
from rootward.models.parsing import Answers, ParsingNetwork
from rootward.structures import Structures, topology
from rootward.training.batches import Batch
from rootward.training.encoder import Encoder
from rootward.training.treebanks import Brackets, bracket_scores, spans
from rootward.training.word_vectors import WordVectors

LONGEST = 5000  # words in a sentence; greedy search takes a step for each, and scans the sentence in every step
SPELLINGS = ("word", "last_three", "last_two", "shape")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


@dataclass(eq=False, repr=False, kw_only=True)
class Parser(Structural):
    """Learns from a treebank to turn tokenised sentences into labelled trees.

    It merges adjacent phrases with `rw.merge`, and labels each merge. One that gets no label is dissolved into its
    parent, so the trees have any number of children, and chains of only children, as the treebank's do.

    Parameters
    ----------
    search : "greedy", "beam" or "chart"
        How `parse` searches; `beam` is the beam's width. Both can be changed after training, which is always greedy.
    vectors, contextual
        Pretrained word vectors, as for `Classifier`, whose other parameters also mean the same here.

    Examples
    --------
    >>> from rootward.formats import parse, write
    >>> treebank = parse("(S (NP (DT the) (NN cat)) (VP (VBZ sleeps)))")
    >>> parser = Parser(hidden_size=16, learning_rate=0.03, epochs=30).fit(treebank)
    >>> write(parser.parse("the cat sleeps"), format="brackets")
    '(S (NP (DT the) (NN cat)) (VP (VBZ sleeps)))\\n'
    """

    search: str = "greedy"
    beam: int = 8
    input_size: int = 96
    dropout: float = 0.3
    vectors: Any = None
    contextual: bool = False

    name: ClassVar[str] = "parser"
    records: ClassVar[tuple[str, ...]] = (*Structural.records, "tags_", "chains_", "binary_", "width_")

    def fit(self, X: Structures, y: None = None, *, valid: Structures | None = None, groups: Any = None) -> Self:
        """Train on trees with the node columns `word` and `label`, as `rw.read` gives them for brackets."""
        _refuse_target(y)
        check_search(self.search, self.beam)
        return self._fit(as_structures(X), valid, groups)

    def parse(self, sentences: str | Iterable[str | Sequence[str]] | Structures, binary: bool = False) -> Structures:
        """A tree for each sentence, with the node columns `label` and `word`.

        Parameters
        ----------
        sentences
            Each is a list of tokens, or text with spaces between its tokens. Of trees, only the words are read.
        binary : bool
            Keep every merge, and only the lowest label of a chain, for a model that needs binary trees.
        """
        self._require_fitted()
        lengths, words = Brackets.of(sentences)[:2] if isinstance(sentences, Structures) else _tokens(sentences)
        trees = self._brackets(self._encoded(lengths, words), words, binary).trees()
        trees.globals["id"] = objects([str(number) for number in range(len(trees))])
        return trees

    def evaluate(self, X: Structures, y: None = None) -> dict[str, float]:
        """Bracket scores against the trees `X`, from their words alone. docs/parsing.md defines them."""
        self._require_fitted()
        _refuse_target(y)
        gold = _treebank(as_structures(X))
        return bracket_scores(self._brackets(self._encoded(gold.lengths, gold.words), gold.words), gold)

    def score(self, X: Structures, y: None = None) -> float:
        """The unlabelled bracket F1."""
        return self.evaluate(X, y)["unlabelled_f1"]

    def _lesson(self, train: Structures, held: Structures) -> Lesson:
        gold, checked = _treebank(train), _treebank(held)
        trees, sentences, chains = gold.trees(), _sentences(gold.lengths, gold.words), gold.chains()
        tags = {tag: number for number, tag in enumerate(dict.fromkeys(gold.tags))}
        numbers = {chain: number for number, chain in enumerate(dict.fromkeys([(), *chains.values()]))}
        self.tags_, self.chains_ = list(tags), list(map(list, numbers))
        self.binary_ = bool(trees.arity.max() <= 2)
        vectors = WordVectors.choose(self.vectors, self.contextual, sentences, SPELLINGS)
        self.encoder_ = Encoder(SPELLINGS, None, self.min_count, vectors).fit(sentences)
        batch, held_batch = self.encoder_.transform(sentences), self._encoded(checked.lengths, checked.words)
        self.width_ = batch.nodes.pretrained[1].shape[1] if batch.nodes.pretrained else self.input_size
        self.network_ = self._network()
        answers = Answers(
            trees, np.array([tags[tag] for tag in gold.tags]), {span: numbers[chain] for span, chain in chains.items()}
        )

        def validate() -> dict[str, float]:
            scores = bracket_scores(self._brackets(held_batch, checked.words), checked)
            total = scores["unlabelled_f1"] + scores["labelled_f1"] + scores["tag_accuracy"]
            return {"error": 1 - total / 3, "unlabelled_f1": scores["unlabelled_f1"]}

        return partial(self.network_.loss, batch, answers), gold.lengths, validate

    def _network(self) -> ParsingNetwork:
        features = self.encoder_.features(self.width_, dropout=self.dropout, sparse=True)
        return ParsingNetwork(features, self.hidden_size, len(self.tags_), len(self.chains_), self.dropout)

    def _finish(self, train: Structures, held: Structures | None) -> None:
        self.validation_ = self.evaluate(held) if held else {}

    def _encoded(self, lengths: np.ndarray, words: np.ndarray) -> Batch:
        return self.encoder_.transform(_sentences(lengths, words))

    def _brackets(self, batch: Batch, words: np.ndarray, binary: bool = False) -> Brackets:
        sentences, found = batch.structures, []
        with self._in_parts(sentences.sizes) as parts:
            for part in parts:
                trees, tags, logits = self.network_(batch[part], self.search, self.beam)
                is_merge = trees.arity > 0
                needs_label = is_merge & (binary or self.binary_)
                needs_label[trees.roots] = is_merge[trees.roots]
                if len(self.chains_) > 1:
                    logits[torch.tensor(needs_label), 0] = -torch.inf
                start, end = np.add(spans(trees, ~is_merge), sentences.node_offsets[part[:1]].sum())
                found.append((tags.argmax(1).cpu().numpy(), logits.argmax(1).cpu().numpy(), start, end, needs_label))
        tags, chain, start, end, needs_label = map(np.concatenate, zip(*found, strict=True))

        # The chains lie end to end in `labels`, after a None for a node that must stay although it has no label.
        labels = objects([None, *(label for chain in self.chains_ for label in chain)])
        sizes = np.array(list(map(len, self.chains_)))
        kept = needs_label.astype(np.int64) if binary else np.maximum(sizes[chain], needs_label)
        order = np.lexsort([-end, start])
        kept, last = kept[order], sizes.cumsum()[chain[order]]
        start, end, labels = (
            start[order].repeat(kept),
            end[order].repeat(kept),
            labels[topology.ranges(last + 1 - kept, kept)],
        )
        return Brackets(sentences.sizes, words, objects(self.tags_)[tags], start, end, labels)


def _refuse_target(y: Any) -> None:
    if y is not None:
        raise DataError("a parser learns, and is scored on, the trees themselves. It takes no target.")


def _treebank(trees: Structures) -> Brackets:
    if not len((brackets := Brackets.of(trees)).words):
        raise DataError("the treebank holds no words.")
    return brackets


def _tokens(sentences: str | Iterable[str | Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
    given = [sentences] if isinstance(sentences, str) else sentences
    listed = [split_tokens(sentence) if isinstance(sentence, str) else sentence for sentence in given]
    for number, tokens in enumerate(listed):
        if not (isinstance(tokens, Collection) and len(tokens) and all(isinstance(t, str) and t for t in tokens)):
            raise DataError(f"sentence {number} must be text or a list of words, and not empty, but is {tokens!r:.80}.")
    return np.array(list(map(len, listed)), np.int64), objects([token for tokens in listed for token in tokens])


def _sentences(lengths: np.ndarray, words: np.ndarray) -> Structures:
    """Chains of words, with the columns that stand in for a word that training never saw."""
    if lengths.max(initial=0) > LONGEST:
        raise DataError(
            f"sentence {lengths.argmax()} has {lengths.max():,} words, and the limit is {LONGEST:,}. "
            "Give each sentence on its own."
        )
    columns = np.array(list(map(_spellings, words)), object).reshape(-1, len(SPELLINGS))
    return Structures.from_lengths(lengths, nodes=dict(zip(SPELLINGS, columns.T, strict=True)))


@lru_cache(maxsize=2**16)
def _spellings(word: str) -> tuple[str, ...]:
    word = _ESCAPES.get(word, word)
    classes = ("X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in word)
    return word, word[-3:].lower(), word[-2:].lower(), re.sub(r"(.)\1+", r"\1", "".join(classes))[:4]
