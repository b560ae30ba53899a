"""Pretrained vectors for the words at nodes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rootward.errors import DataError
from rootward.structures import Structures
from rootward.training import language_models
from rootward.training.vector_files import VectorFile

SCALE = 0.4  # the root mean square that all sources are brought to, so that one learning rate suits them
SAMPLE = (
    "Most visitors reach the old harbour by train , walk slowly past its markets and wonder why nobody told them "
    "about this cheerful , noisy town before ."
)
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}", "``": '"', "''": '"'}
_FILE_NAME = re.compile(r"\.(txt|vec|bin|gz|bz2|xz)$", re.IGNORECASE)


@dataclass
class WordVectors:
    """The `vectors` of an `Encoder`. Called on structures, it gives each node's row in a matrix, and that matrix.

    Parameters
    ----------
    source : str
        A GloVe or word2vec file, or a Hugging Face model's name or folder.
    column : str
        The node column that holds the words. A node without one gets zeros.
    contextual : bool
        Have the model read each structure's words as one text, in the order of their nodes. Otherwise, a word's
        vector is the mean of its pieces' input embeddings.
    fingerprint : list of floats
        A few numbers of the source, noted at its first use. Vectors that differ from them later are refused.
    """

    source: str
    column: str = "word"
    contextual: bool = False
    fingerprint: list[float] | None = None

    @classmethod
    def choose(cls, source: Any, contextual: bool, structures: Structures, inputs: Sequence[str]) -> WordVectors | None:
        """For the input column "word", or else for the text column with the most distinct values."""
        if source is None:
            if contextual:
                raise DataError("contextual vectors need a model. Give its name or folder as `vectors`.")
            return None
        texts = [name for name in inputs if structures.nodes[name].dtype == object]
        if not texts:
            raise DataError(f"word vectors need text at the nodes, but the inputs there are: {', '.join(inputs)}.")
        column = "word" if "word" in texts else max(texts, key=lambda name: len(set(structures.nodes[name].tolist())))
        return cls(os.path.abspath(source) if os.path.exists(source) else str(source), column, contextual)

    def __call__(self, structures: Structures) -> tuple[np.ndarray, np.ndarray]:
        column = structures.nodes[self.column].tolist()
        nodes = np.flatnonzero([isinstance(word, str) and bool(word.strip()) for word in column])
        words, places = [column[node] for node in nodes], np.zeros(len(column), np.int64)
        lookup, centre, scale = self._opened
        if self.contextual:
            places[nodes] = np.arange(1, len(nodes) + 1)
            bounds = np.unique(nodes.searchsorted(structures.node_offsets))
            asked: Any = [words[start:end] for start, end in pairwise(bounds)]
        else:
            numbers: dict[str, int] = {}
            places[nodes] = [numbers.setdefault(word, len(numbers) + 1) for word in words]
            asked = list(numbers)
        matrix = np.zeros((places.max(initial=0) + 1, len(centre)), np.float32)
        if asked:
            np.subtract(lookup(asked), centre, out=matrix[1:])
        matrix *= scale
        return places, matrix

    @cached_property
    def _opened(self) -> tuple[Callable[[Any], np.ndarray], np.ndarray, float]:
        """The source as a function, with the centre and the scale that a sample of its vectors calls for."""
        lookup, words = self._open()
        sample = lookup(words)
        # A few of a language model's dimensions stay far from zero, where dropout would turn them into noise.
        centre = sample.mean(0) * self.contextual
        spread = float(np.sqrt(np.square(sample - centre).mean())) or 1.0
        found = (sample[-1, :16] / spread).tolist()
        self.fingerprint = self.fingerprint or found
        if len(found) != len(self.fingerprint) or not np.allclose(found, self.fingerprint, rtol=0.05, atol=0.15):
            raise DataError(
                f"{self.source} no longer holds the vectors that this model was trained with. Put those back, or "
                "train again."
            )
        return lookup, centre, SCALE / spread

    def _open(self) -> tuple[Callable[[Any], np.ndarray], list[Any]]:
        """The source as a function, and a sample to call it on."""
        path = Path(self.source)
        if path.is_absolute() and not path.exists() and Path(path.name).exists():
            path = Path(path.name)  # a saved model has moved, and its vectors are in the current folder
        if path.is_file():
            if self.contextual:
                raise DataError(f"{path} has one vector for each word. Contextual vectors need a Hugging Face model.")
            file = VectorFile(path)
            return file.vectors, list(islice(file.spans, 1000))
        if not path.exists() and (path.is_absolute() or _FILE_NAME.search(path.name)):
            raise DataError(f"the word vectors {path} do not exist. Put them there, or in the current folder.")
        model = str(path) if path.exists() else self.source
        if self.contextual:
            return lambda texts: language_models.contextual_vectors(model, list(map(_plain, texts))), [SAMPLE.split()]
        return lambda words: language_models.input_embeddings(model, _plain(words)), SAMPLE.split()

    def __getstate__(self) -> dict[str, Any]:
        """JSON data: the parameters, without the open source."""
        return asdict(self)


def _plain(words: list[str]) -> list[str]:
    """Without the escapes of treebanks, which a language model has not learned."""
    return [_BRACKETS.get(word) or word.replace("\\/", "/").replace("\\*", "*") for word in words]
