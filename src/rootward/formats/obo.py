"""Ontologies in the OBO format, through obonet. A term is a child of the terms that it `is_a`, is `part_of`, ..."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import ClassVar

from rootward.formats.reader import Malformed, Names, Reader, objects, optional
from rootward.structures import Structures


@dataclass(kw_only=True)
class Obo(Reader):
    relations: list[str] | None = None  # by default all, some of which can form cycles

    one_per_file = True
    not_inputs: ClassVar[Names] = {"nodes": ("id",)}

    def build(self, contents: list[str]) -> Structures:
        return Structures.concatenate(map(self._ontology, contents))

    def _ontology(self, text: str) -> Structures:
        obonet = optional("obonet", "graphs")
        try:
            graph = obonet.read_obo(io.StringIO(text))
        except KeyError as error:
            raise Malformed(f"a term lacks its {error} line. Add it.") from None
        except ValueError as error:
            culprit = str(error).rpartition("Could not parse:")[2].strip().rpartition("\n")[2]
            raise Malformed(f"this is not valid OBO: {error}", offset=max(text.find(culprit), 0)) from None
        if not graph:
            raise Malformed("there is no [Term] here.")
        number = {term: place for place, term in enumerate(graph)}
        links = [link for link in graph.edges(keys=True) if self.relations is None or link[2] in self.relations]
        nodes = {"id": objects(list(graph))}
        nodes |= {name: objects([value for _, value in graph.nodes(data=name)]) for name in ("name", "namespace")}
        ends = [(number[child], number[parent]) for child, parent, _ in links]
        edges = {"relation": objects([relation for *_, relation in links])}
        return Structures.from_edges([ends], sizes=[len(graph)], nodes=nodes, edges=edges)
