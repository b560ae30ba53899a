"""Whether explanations find the cause of a label, as docs/explanations.md reports it.

    python benchmarks/planted.py [--seeds 3] [MODEL ...]

Synthetic trees are positive if and only if they hold the subtree a(b, c). Every tree also holds those three labels in
other arrangements, so counting labels does not help.
"""

import argparse
import time

import numpy as np

import rootward as rw

PLANTED = ("a", "b", "c")
DECOYS = [("a", "c", "d"), ("a", "d", "b"), ("b", "a", "c"), ("c", "b", "a"), ("d", "b", "c"), ("a", "b", "d")]


def planted_trees(count, seed=0, sizes=(15, 60)):
    """Trees with the label `positive`. The node column `planted` marks its cause, and is no input."""
    rng, trees, labels, marks = np.random.default_rng(seed), [], [], []
    for number in range(count):
        size = rng.integers(*sizes)
        parents, names = [-1, *rng.integers(np.arange(1, size))], list(rng.choice(list("abcdefgh"), size))
        inner = sorted(set(parents[1:]))
        for node in inner:  # so that the subtree never arises by chance
            names[node] = rng.choice(list("bcdefgh"))
        additions = [DECOYS[at] for at in rng.integers(len(DECOYS), size=3)]
        additions[0] = PLANTED if number % 2 else additions[0]
        marks += [False] * size
        for at in rng.permutation(3):
            parents += [rng.choice(inner), len(parents), len(parents)]
            names += additions[at]
            marks += [additions[at] == PLANTED] * 3
        trees.append(parents)
        labels += names
    columns = {"label": list(map(str, labels)), "planted": marks}
    return rw.Structures.from_parents(trees, nodes=columns, globals={"positive": np.arange(count) % 2 == 1})


def found(explanation):
    """The share of structures in which the node with the largest contribution is planted."""
    trees = explanation.structures
    strongest = np.lexsort([-explanation.contributions, trees.owner])[trees.node_offsets[:-1]]
    return trees.nodes["planted"][strongest].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=["auto"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.models:
        for seed in range(arguments.seeds):
            train, test = planted_trees(2000, 2 * seed), planted_trees(1000, 2 * seed + 1)
            model = rw.Classifier(name, use="label", random_state=seed).fit(train, "positive")
            positive, started = test[test.globals["positive"]], time.perf_counter()
            explanation = model.explain(positive, of=True)
            speed = positive.num_nodes / (time.perf_counter() - started)
            total = explanation.baseline + positive.pool(explanation.contributions, "sum")
            print(
                f"{name}, seed {seed}: accuracy {model.score(test):.1%}, found {found(explanation):.1%} "
                f"(by chance {np.mean(3 / positive.sizes):.1%}), sums off by at most "
                f"{abs(total - explanation.value).max():.4f}, {speed:,.0f} nodes a second"
            )


if __name__ == "__main__":
    main()
