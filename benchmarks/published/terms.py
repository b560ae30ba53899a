"""Synthetic tasks on logical terms and on nested list operations. No test term occurs in training.

A term is a tuple of a symbol and its arguments. Terms here are shallow, so these functions may recurse.
"""

import random
import statistics
from functools import cache, partial

import numpy as np
import torch
from torch import nn

import rootward as rw

ARITY = {"f": 2, "h": 2, "g": 1, "a": 0, "b": 0, "c": 0}
VARIABLES = ("X", "Y", "Z")
PATTERN = ("f", ("X",), ("h", ("a",), ("g", ("Y",))))
OPERATIONS = {"MAX": max, "MIN": min, "MED": statistics.median_low, "SUM": lambda values: sum(values) % 10}


def ground_term(rng, depth):
    symbol = rng.choice("abc" if depth == 0 or rng.random() < 0.15 else "fhg")
    return (symbol, *(ground_term(rng, depth - 1) for _ in range(ARITY[symbol])))


def places(term, path=()):
    """Each subterm, with the path to it."""
    yield path, term
    for slot, argument in enumerate(term[1:], 1):
        yield from places(argument, (*path, slot))


def replaced(term, path, new):
    return (*term[: path[0]], replaced(term[path[0]], path[1:], new), *term[path[0] + 1 :]) if path else new


def mutated(rng, term):
    """With one symbol changed."""
    path, (old, *arguments) = rng.choice(list(places(term)))
    new = rng.choice([symbol for symbol in ARITY if symbol != old])
    return replaced(term, path, (new, *[*arguments, ground_term(rng, 0), ground_term(rng, 0)][: ARITY[new]]))


def unify(left, right):
    """Robinson's algorithm, with the occurs check."""
    bound, pending = {}, [(left, right)]

    def resolved(term):
        return resolved(bound[term]) if term in bound else (term[0], *map(resolved, term[1:]))

    while pending:
        left, right = sorted(map(resolved, pending.pop()), key=lambda term: term[0] not in VARIABLES)
        if left == right:
            continue
        if left[0] in VARIABLES and all(part != left for _, part in places(right)):
            bound[left] = right
        elif left[0] == right[0]:
            pending += zip(left[1:], right[1:], strict=True)
        else:
            return False
    return True


def pattern_example(rng):
    """A term with an instance of the pattern planted in it, or a near miss of one."""
    planted = ("f", ground_term(rng, 1), ("h", ("a",), ("g", ground_term(rng, 1))))
    for _ in range(rng.randrange(3)):
        planted = mutated(rng, planted)
    host = ground_term(rng, 4)
    term = replaced(host, rng.choice(list(places(host)))[0], planted)
    return term, any(unify(PATTERN, part) for _, part in places(term))


def unification_example(rng):
    """Two copies of one term, with up to two subterms of each turned into variables; half have a changed symbol."""
    pair = [ground_term(rng, 3)] * 2
    if rng.random() < 0.5:
        side = rng.randrange(2)
        pair[side] = mutated(rng, pair[side])
    for side in 0, 1:
        for _ in range(rng.randrange(3)):
            if below := list(places(pair[side]))[1:]:
                pair[side] = replaced(pair[side], rng.choice(below)[0], (rng.choice(VARIABLES),))
    return ("=", *pair), unify(*pair)


def list_term(rng, depth):
    """A term of exactly this depth, and its value."""
    if depth == 0:
        return (str(digit := rng.randrange(10)),), digit
    depths = [depth - 1] + [rng.randrange(depth) if rng.random() < 0.25 else 0 for _ in range(rng.randint(1, 4))]
    rng.shuffle(depths)
    arguments, values = zip(*(list_term(rng, below) for below in depths), strict=True)
    name = rng.choice(list(OPERATIONS))
    return (name, *arguments), OPERATIONS[name](values)


def list_example(depths, rng):
    return list_term(rng, rng.choice(depths))


@cache
def generate(*parts):
    """Structures for each (function, count) in turn, with no term twice."""
    rng, seen, made = random.Random(0), set(), []
    for example, count in parts:
        answers = {}
        while len(answers) < count:
            term, answer = example(rng)
            if term not in seen:
                seen.add(term)
                answers[term] = answer
        symbols, columns = {"symbol": lambda term: term[0]}, {"answer": list(answers.values())}
        made.append(rw.Structures.from_nested(answers, lambda term: term[1:], symbols, columns))
    return made


class Compared(nn.Module):
    """One Tree-LSTM for both terms under the root, and a layer on their product and distance (Tai et al. 2015)."""

    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.cell, self.output_size = rw.cells.NaryLSTM(input_size, hidden_size), hidden_size
        self.compare = nn.Sequential(nn.Linear(2 * hidden_size, hidden_size), nn.ReLU())

    def forward(self, batch, x, edges):
        pairs = batch.structures
        terms = pairs.child[np.isin(pairs.parent, pairs.roots)]
        left, right = rw.fold(self.cell, pairs, at=terms, x=x).c.view(len(pairs), 2, -1).unbind(1)
        compared = self.compare(torch.cat([left * right, (left - right).abs()], 1))
        return x.new_zeros(len(x), self.output_size).index_copy(0, torch.tensor(pairs.roots), compared)


class Periodic(rw.Cell):
    """A small network on the sum of the children. Sines suit a sum mod 10, which a Tree-LSTM learns only slowly."""

    def __init__(self, input_size, hidden_size, width=128):
        super().__init__(h=hidden_size)
        self.from_input = nn.Linear(input_size, 2 * width)
        self.from_sum = nn.Linear(hidden_size, width, bias=False)
        self.to_state = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, hidden_size), nn.Tanh())

    def forward(self, node, children):
        phase, gain = self.from_input(node.x).chunk(2)
        return self.to_state(torch.sin(phase + self.from_sum(children.h.sum(0))) * (1 + gain))


def task(example, held_out_example, count, settings, data, params, tune):
    test, valid, train = generate((held_out_example, 5000), (example, 2000), (example, count))
    if tune:
        test = generate((held_out_example, 5000), (held_out_example, 2000))[1]
    model = rw.Classifier(**settings | params).fit(train, "answer", valid=valid)
    answers = test.globals["answer"]
    commonest = np.unique(answers, return_counts=True)[1].max() / len(answers)
    return {"accuracy": model.score(test), "commonest answer": commonest}


EXACT = {"input_size": 16, "input_dropout": 0, "dropout": 0, "pooling": "root", "optimizer": "adam", "batch_size": 128}
SHALLOW, DEEP = partial(list_example, range(1, 5)), partial(list_example, range(5, 13))
TASKS = {
    "pattern": partial(
        task,
        pattern_example,
        pattern_example,
        20_000,
        EXACT | {"model": "nary-lstm", "hidden_size": 32, "learning_rate": 0.01, "epochs": 10},
    ),
    "unification": partial(
        task,
        unification_example,
        unification_example,
        200_000,
        EXACT | {"model": Compared, "hidden_size": 64, "learning_rate": 0.005, "epochs": 6},
    ),
    "list-operations": partial(
        task,
        SHALLOW,
        DEEP,
        60_000,
        EXACT | {"model": Periodic, "hidden_size": 32, "learning_rate": 0.002, "batch_size": 64, "epochs": 8},
    ),
}
