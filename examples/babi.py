"""Reasoning on bAbI stories in graph form, with the gated graph network and its sequence form.

    python examples/babi.py FOLDER TASK

Li, Tarlow, Brockschmidt and Zemel (2016), arXiv:1511.05493. FOLDER holds train/TASK_graphs.txt and the same in test/.
A story there is lines of `source type target`, then questions, `? type arguments... answer...`, then a blank line.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import rootward as rw
from rootward.cells.graph import GGNN
from rootward.models.graph_networks import GatedSequence
from rootward.training.loop import Descent
from rootward.training.settings import Settings

KINDS = 4  # at most, of edges and of questions
HELD_OUT, STARTS = 50, 3


def read(path, arguments):
    """A graph for each question, with its arguments marked on their nodes. Edges go both ways, with types to match."""
    graphs = []
    for number, story in enumerate(path.read_text().strip().split("\n\n")):
        lines = [line.split() for line in story.splitlines()]
        facts = np.array([line for line in lines if line[0] != "?"], int) - 1
        ends, relation = np.concatenate([facts[:, ::2], facts[:, ::-2]]), np.append(facts[:, 1], facts[:, 1] + KINDS)
        for kind, *rest in (np.array(line[1:], int) - 1 for line in lines if line[0] == "?"):
            marks = np.zeros((ends.max() + 1, KINDS), np.float32)
            marks[rest[:arguments], kind + np.arange(arguments)] = 1
            columns = {"nodes": {"marks": marks}, "edges": {"relation": relation}}
            globals = {"answer": np.array([rest[arguments:]]), "story": [number]}
            graphs.append(rw.Structures.from_edges([ends], globals=globals, **columns))
    return rw.Structures.concatenate(graphs)


class NodeChoice(nn.Module):
    """A score for each node as the answer, in the shape that `GatedSequence` returns."""

    def __init__(self, width, steps):
        super().__init__()
        self.cell, self.score = GGNN(width, 2 * KINDS, steps), nn.Linear(width, 1)

    def forward(self, graphs, marks, relation, length):
        scores = self.score(self.cell.over(graphs, marks, {"relation": relation}))[:, 0]
        return nn.utils.rnn.pad_sequence(scores.split(graphs.sizes.tolist()), True, -torch.inf)[:, None]


def outcome(network, graphs):
    """The loss, and the share of the questions whose whole answer is right."""
    answers = torch.tensor(graphs.globals["answer"])
    scores = network(graphs, torch.tensor(graphs.nodes["marks"]), graphs.edges["relation"], answers.shape[1])
    return functional.cross_entropy(scores.mT, answers), (scores.argmax(2) == answers).all(1).float().mean().item()


def fit(task, train, held, settings, seed):
    width, steps = (4, 6) if task == 18 else (8, 4)  # a comparison of sizes needs little room, but long chains
    torch.manual_seed(seed)
    network = GatedSequence(KINDS, width, KINDS, 2 * KINDS, steps) if task >= 18 else NodeChoice(width, steps)

    @torch.no_grad()
    def validate():
        loss, accuracy = outcome(network, held)
        return {"error": 1 - accuracy + loss.item(), "accuracy": accuracy}

    descent = Descent(network, lambda rows: outcome(network, train[rows])[0], train.sizes, validate, settings, seed)
    descent.run()
    return network, descent.best["error"]


def main(folder, task, seed=0, tune=False, **settings):
    """Train on one question from each of 50 stories, or 250 for task 19. Another 50 pick the epoch and the start."""
    count, arguments = 250 if task == 19 else 50, 2 if task >= 18 else 1
    questions, test = (read(Path(folder, part, f"{task}_graphs.txt"), arguments) for part in ("train", "test"))
    firsts = np.random.default_rng(seed).permutation(np.unique(questions.globals["story"], return_index=True)[1])
    train, held, spare = (questions[part] for part in np.split(firsts, [count, count + HELD_OUT]))
    settings = Settings(**{"learning_rate": 0.02, "weight_decay": 0.3, "batch_size": 25, "epochs": 150} | settings)
    fits = []
    while len(fits) < STARTS and all(error > 0.01 for _, error in fits):
        fits.append(fit(task, train, held, settings, STARTS * seed + len(fits)))
    with torch.no_grad():
        return {"accuracy": 100 * outcome(min(fits, key=lambda pair: pair[1])[0], spare if tune else test)[1]}


if __name__ == "__main__":
    print(main(sys.argv[1], int(sys.argv[2])))
