"""CoNLL-U dependency trees. The nodes are the words, in order; multiword tokens and empty nodes are passed over."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rootward.formats.files import File
from rootward.formats.reader import Malformed, Reader, Record, columns_of, objects, totals
from rootward.formats.scanning import records_at
from rootward.structures import Structures, topology

_COLUMNS = {"word": 1, "lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7, "deps": 8, "misc": 9}
_GAP = r"\n[ \t]*\n"
_NOT_A_WORD = re.compile(r"#|[0-9]+[-.][0-9]+\t|\s*$")
_NEW_DOCUMENT = re.compile(r"^# ?newdoc id *= *(.*)", re.MULTILINE)


@dataclass(kw_only=True)
class Conllu(Reader):
    """Comments such as `# label = positive` become globals."""

    hints: ClassVar[dict[str, Any]] = {"words": {"nodes": ["feats"]}}

    def split(self, file: File) -> Iterator[Record]:
        document = None
        for line, text in file.blocks(_GAP):
            for record in records_at(text, line, [0, *(found.end() for found in re.finditer(_GAP, text))]):
                if "newdoc" in record.content and (found := _NEW_DOCUMENT.search(record.content)):
                    document = {"document": found[1].strip()}
                if "\t" in record.content or not all(map(_NOT_A_WORD.match, record.content.split("\n"))):
                    yield Record(record.line, record.content, document)

    def build(self, contents: list[str]) -> Structures:
        words, counts, comments = list[str](), [], []
        for text in contents:
            lines = text.strip("\n").split("\n")
            own = [line.rstrip(" ") for line in lines if not _NOT_A_WORD.match(line)]
            if not own:
                raise Malformed("this sentence has no words.")
            pairs = (line[1:].partition("=") for line in lines if line[:1] == "#" and line[2:5] != "new")
            comments.append(
                {key.strip().replace("sent_id", "id"): value.strip() for key, equals, value in pairs if equals}
            )
            words += own
            counts.append(len(own))

        def fault(word: int, problem: str) -> Malformed:
            return Malformed(problem, offset=max(contents[0].find(words[word]), 0))

        if any(short := [line.count("\t") != 9 for line in words]):
            raise fault(
                short.index(True), "this line does not have 10 fields. Separate them by tabs, with _ for an empty one."
            )
        cells, sizes = "\t".join(words).split("\t"), np.array(counts)
        numbers = topology.ranges(np.ones_like(sizes), sizes)
        known = {str(number): number for number in range(max(counts) + 1)}
        ids, heads = (np.array([known.get(cell, -1) for cell in cells[at::10]]) for at in (0, 6))
        if (wrong := ids != numbers).any():
            word = int(wrong.argmax())
            raise fault(
                word,
                f"word {numbers[word]} should be here. Count words from 1, and put a blank line between sentences.",
            )
        if (wrong := (heads < 0) | (heads > sizes.repeat(sizes))).any():
            word = int(wrong.argmax())
            raise fault(
                word,
                f"word {numbers[word]} has head {cells[10 * word + 6]}, but its sentence has {counts[0]} words. "
                "Set HEAD to another word's number, or 0 for the root.",
            )
        linked = heads > 0
        if (wrong := topology.tops(np.where(linked, np.arange(len(words)) - numbers + heads, -1)) < 0).any():
            raise fault(
                int(wrong.argmax()), "the heads above this word form a cycle. Set one of them to 0, for the root."
            )

        cells[5::10] = "\t".join(cells[5::10]).replace("|", " ").split("\t")
        nodes = {name: objects(cells[at::10]) for name, at in _COLUMNS.items()}
        for name in list(nodes)[1:]:  # the word _ is an underscore
            nodes[name][nodes[name] == "_"] = None
        edges = np.diff(totals(linked)[topology.offsets(sizes)])
        ends = np.column_stack([numbers, heads])[linked] - 1
        side = {"before_head": ends[:, 0] < ends[:, 1]}
        return Structures(np.column_stack([sizes, edges]), ends, nodes, side, columns_of(comments))

    def is_input(self, owner: str, name: str) -> bool:
        return owner != "globals" and name not in ("deps", "misc")
