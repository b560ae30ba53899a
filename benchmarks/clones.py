"""Clone detection on the standard library's functions, as docs/pairs-and-ranking.md reports it.

    python benchmarks/clones.py [--seeds 3] [--tune]

The clones are synthetic. Each function gets variants in which every name but the builtins is new, and in which
statements are deleted, inserted, swapped and wrapped, and operators and constants changed. A function is paired with
its own variants, and with variants of the functions of its module that are closest to it in size. A fifth of the
modules are held out. With --tune, another fifth of the rest takes their place.
"""

import argparse
import ast
import builtins
import copy
import io
import keyword
import random
import sysconfig
import tempfile
import tokenize
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score, precision_recall_curve

import rootward as rw

SIZES = range(40, 250)  # of a function, in nodes of Python's `ast`
VARIANTS, MUTATIONS = 2, 3
KEPT = {*dir(builtins), *keyword.kwlist}
SWAPS = {ast.Add: ast.Sub, ast.Lt: ast.LtE, ast.Gt: ast.GtE, ast.Eq: ast.NotEq, ast.Is: ast.IsNot, ast.And: ast.Or}


def modules():
    """Each module's functions, without docstrings, and without any whose shape an earlier one has."""
    seen = set()
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        functions = []
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef):
                function = copy.copy(node)
                function.body = node.body[ast.get_docstring(node) is not None :]
                shape = tuple(map(type, ast.walk(function)))
                if len(shape) in SIZES and function.body and shape not in seen:
                    seen.add(shape)
                    functions.append(function)
        if len(functions) > 2 * VARIANTS:
            yield path.stem, sorted(functions, key=lambda function: len(list(ast.walk(function))))


def variant(source, names, statements, rng):
    """A renamed and mutated copy. New names and inserted statements come from the same module."""
    function = ast.parse(source).body[0]
    for _ in range(MUTATIONS):
        mutate(function, ast.parse(rng.choice(statements)).body[0], rng)
    renamed = dict(zip(names, rng.sample(names, len(names)), strict=True))
    for node, field, name in identifiers(function):
        setattr(node, field, renamed[name])
    return ast.unparse(ast.fix_missing_locations(function))


def mutate(function, foreign, rng):
    nodes = list(ast.walk(function))
    block = rng.choice([node.body for node in nodes if isinstance(getattr(node, "body", None), list)])
    at, kind = rng.randrange(len(block)), rng.choice(["delete", "insert", "swap", "wrap", "operator", "constant"])
    if kind == "delete" and len(block) > 1 and not hasattr(block[at], "body"):
        del block[at]
    elif kind == "swap" and len(block) > 1:
        block[at - 1], block[at] = block[at], block[at - 1]
    elif kind == "wrap":
        block[at] = ast.If(ast.Constant(True), [block[at]], [])
    elif kind == "operator" and (operators := [node for node in nodes if type(operator_of(node)) in SWAPS]):
        node = rng.choice(operators)
        swapped = SWAPS[type(operator_of(node))]()
        node.op, node.ops = swapped, [swapped, *getattr(node, "ops", [])[1:]]
    elif kind == "constant" and (numbers := [node for node in nodes if type(getattr(node, "value", None)) is int]):
        rng.choice(numbers).value = rng.randrange(100)
    else:
        block.insert(at, foreign)


def operator_of(node):
    return node.ops[0] if isinstance(node, ast.Compare) else getattr(node, "op", None)


def identifiers(tree):
    for node in ast.walk(tree):
        for field in ("id", "attr", "arg", "name"):
            if isinstance(name := getattr(node, field, None), str) and name not in KEPT and "." not in name:
                yield node, field, name


def generate():
    """Sources, the module of each, and rows of (first, second, whether they are clones)."""
    rng, sources, homes, pairs = random.Random(0), [], [], []
    for module, functions in modules():
        names = sorted({name for function in functions for *_, name in identifiers(function)} - {"*"})
        simple = (ast.Assign, ast.AugAssign, ast.Expr, ast.Return, ast.Raise)
        statements = [ast.unparse(node) for each in functions for node in ast.walk(each) if isinstance(node, simple)]
        first, stride = len(sources), 1 + VARIANTS
        for number, function in enumerate(functions):
            source = ast.unparse(function)
            sources += [source, *(variant(source, names, statements, rng) for _ in range(VARIANTS))]
            nearest = sorted(range(len(functions)), key=lambda other: abs(other - number))[1:stride]
            for place, other in enumerate(nearest, 1):
                pairs.append((first + stride * number, first + stride * number + place, True))
                pairs.append((first + stride * number, first + stride * other + place, False))
        homes += [module] * (len(sources) - first)
    return sources, np.array(homes), np.array(pairs)


def tokens(source, blind):
    found = (token for token in tokenize.generate_tokens(io.StringIO(source).readline) if token.string.strip())
    is_name = tokenize.NAME.__eq__
    return Counter("name" if blind and is_name(t.type) and t.string not in KEPT else t.string for t in found)


def overlap_f1(sources, train, test, blind):
    """The F1 of the Jaccard overlap of token counts, at the threshold that is best in training."""
    bags = [tokens(source, blind) for source in sources]

    def overlap(pairs):
        return np.array([(bags[a] & bags[b]).total() / (bags[a] | bags[b]).total() for a, b, _ in pairs])

    precision, recall, thresholds = precision_recall_curve(train[:, 2], overlap(train))
    return f1_score(test[:, 2], overlap(test) >= thresholds[(precision * recall / (precision + recall))[:-1].argmax()])


def read(sources):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "functions.py").write_text("\n".join(sources), encoding="utf-8")
        return rw.read(path, by="function")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()

    sources, homes, train = generate()
    for _ in range(1 + arguments.tune):
        held = np.isin(homes[train[:, 0]], np.unique(homes[train[:, 0]])[::5])
        train, test = train[~held], train[held]
    print(f"{len(set(homes))} modules, {len(sources):,} functions; {len(train):,} pairs, {len(test):,} more held out")
    print(f"token overlap: F1 {overlap_f1(sources, train, test, blind=False):.3f}")
    print(f"token overlap, with all names made alike: F1 {overlap_f1(sources, train, test, blind=True):.3f}")
    functions = read(sources)
    for seed in range(arguments.seeds):
        model = rw.Matcher(random_state=seed).fit(functions, train, groups=homes)
        print(f"Matcher, seed {seed}: F1 {f1_score(test[:, 2], model.predict(functions, test[:, :2])):.3f}")


if __name__ == "__main__":
    main()
