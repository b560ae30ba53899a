"""SMILES and SDF, through RDKit. Atoms other than hydrogen are nodes, and each bond is an edge in both directions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rootward.errors import DataError
from rootward.formats.files import File
from rootward.formats.reader import Malformed, Reader, Record, objects, optional
from rootward.structures import Structures

_ATOMS = {
    "element": (lambda atom: atom.GetSymbol(), object),
    "charge": (lambda atom: atom.GetFormalCharge(), np.int64),
    "aromatic": (lambda atom: atom.GetIsAromatic(), bool),
    "hydrogens": (lambda atom: atom.GetTotalNumHs(), np.int64),
    # R or S. RDKit's own tag depends on the order in which the atoms were written.
    "chirality": (lambda atom: atom.GetProp("_CIPCode") if atom.HasProp("_CIPCode") else "none", object),
    "hybridisation": (lambda atom: atom.GetHybridization().name.lower(), object),
    "in_ring": (lambda atom: atom.IsInRing(), bool),
}
_BONDS = {
    "bond": (lambda bond: bond.GetBondType().name.lower(), object),
    "conjugated": (lambda bond: bond.GetIsConjugated(), bool),
    "stereo": (lambda bond: bond.GetStereo().name.removeprefix("STEREO").lower(), object),
}


@dataclass(kw_only=True)
class Molecules(Reader):
    descriptors: bool | list[str] = True  # becomes their names, so that a newer RDKit gives a model the same ones

    hints: ClassVar[dict[str, Any]] = {"undirected": True}

    def __post_init__(self) -> None:
        self._chem, self._quiet = optional("rdkit.Chem", "molecules"), optional("rdkit.rdBase", "molecules").BlockLogs
        self._functions = dict(optional("rdkit.Chem.Descriptors", "molecules").descList) if self.descriptors else {}
        if self.descriptors is True:
            self.descriptors = list(self._functions)
        if unknown := [name for name in self.descriptors or () if name not in self._functions]:
            raise DataError(f"this version of RDKit has no descriptor {unknown[0]!r}. Upgrade it, or leave that out.")

    def molecule(self, text: str, sanitize: bool) -> Any:
        raise NotImplementedError

    def build(self, contents: list[Any]) -> Structures:
        with self._quiet():
            molecules = [self._checked(content) for content in contents]
            globals = {"descriptors": np.array(list(map(self._described, molecules)))} if self.descriptors else {}
        atoms = [molecule.GetAtomWithIdx(at) for molecule in molecules for at in range(molecule.GetNumAtoms())]
        bonds = [bond for molecule in molecules for bond in molecule.GetBonds()]
        ends = np.array([(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds], np.int64).reshape(-1, 2)
        return Structures(
            [(molecule.GetNumAtoms(), 2 * molecule.GetNumBonds()) for molecule in molecules],
            np.hstack([ends, ends[:, ::-1]]).reshape(-1, 2),
            {name: objects(list(map(get, atoms))).astype(dtype) for name, (get, dtype) in _ATOMS.items()},
            {name: objects(list(map(get, bonds))).astype(dtype).repeat(2) for name, (get, dtype) in _BONDS.items()},
            globals,
        )

    def _checked(self, text: str) -> Any:
        molecule = self.molecule(text, sanitize=True)
        if molecule is not None and molecule.GetNumAtoms():
            return molecule
        raw = self.molecule(text, sanitize=False)
        problems = [problem.Message() for problem in self._chem.DetectChemistryProblems(raw)] if raw else []
        raise Malformed(f"RDKit cannot read this molecule. {(problems or ['Check its syntax'])[0].strip()}.", offset=0)

    def _described(self, molecule: Any) -> np.ndarray:
        values = np.full(len(self.descriptors), np.nan)  # type: ignore[arg-type]
        for place, name in enumerate(self.descriptors):  # type: ignore[arg-type]
            with suppress(ArithmeticError, ValueError, RuntimeError):  # some are not defined for every molecule
                values[place] = self._functions[name](molecule)
        return np.where(np.isfinite(values), values, np.nan)


@dataclass(kw_only=True)
class Smiles(Molecules):
    """A molecule a line, then its id, or the columns that a header line starting with `smiles` names."""

    def split(self, file: File) -> Iterator[Record]:
        names = ["id"]
        for number, line in file.lines():
            if line.strip() and line[0] != "#":
                separator = "\t" if "\t" in line else None
                smiles, *rest = map(str.strip, line.strip().split(separator, len(names) if separator is None else -1))
                if smiles.lower() == "smiles":
                    header = line.strip().split(separator)[1:]
                    names = ["id" if name.lower() == "id" else name.strip() for name in header] or names
                elif len(rest) > len(names):
                    yield Record(
                        number, Malformed("this line has further fields. Name them in a header: smiles, id, ...")
                    )
                else:
                    yield Record(number, smiles, {name: cell or None for name, cell in zip(names, rest, strict=False)})

    def molecule(self, text: str, sanitize: bool) -> Any:
        settings = self._chem.SmilesParserParams()
        settings.sanitize, settings.parseName = sanitize, False  # or `CC O` would be ethane, named O
        return self._chem.MolFromSmiles(text.strip(), settings) if text.isascii() else None


@dataclass(kw_only=True)
class Sdf(Molecules):
    """The title is the id, and data items become globals."""

    def split(self, file: File) -> Iterator[Record]:
        for line, text in file.blocks(r"\$\$\$\$ *\n"):
            for entry in re.split(r"(?m)^\$\$\$\$ *\n?", text):
                if entry.strip():
                    block, end, data = entry.partition("\nM  END")
                    items = re.findall(r"(?m)^>[^<\n]*<([^\n]*)>[^>\n]*\n((?:.*\S.*\n?)*)", data)
                    globals = {name: value.strip() or None for name, value in items}
                    own = globals.pop(self.id, None) if self.id else block.partition("\n")[0].strip()
                    yield Record(line, block + end + "\n", {"id": own} | globals)
                line += entry.count("\n") + 1

    def molecule(self, text: str, sanitize: bool) -> Any:
        return self._chem.MolFromMolBlock(text, sanitize=sanitize)
