"""Whether explanations find the cause of a label, as docs/explanations.md reports it.

    python benchmarks/planted.py [--seeds 3] [MODEL ...]

Synthetic trees are positive if and only if they hold the subtree a(b, c). Every tree also holds those three labels in
other arrangements, so counting labels does not help. With --report, the last model also explains one
tree of 50,000 nodes, writes that page, and times it in Chromium, which takes `playwright`.
"""

import argparse
import shutil
import time
from pathlib import Path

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


def time_page(path):
    from playwright.sync_api import sync_playwright

    frame = "() => { const t = performance.now(); paint(); pen.getImageData(0, 0, 1, 1); return performance.now() - t }"
    with sync_playwright() as playwright:
        options = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options).new_page()
        started = time.perf_counter()
        page.goto(path.resolve().as_uri())
        page.evaluate("new Promise(requestAnimationFrame)")
        print(f"the page of {path.stat().st_size / 1e6:.1f} MB opens in {time.perf_counter() - started:.2f} s")
        for button, view in ("#unfold", "all nodes in view"), ("#strongest", "zoomed in"):
            page.click(button)
            print(f"a frame, {view}: {np.median([page.evaluate(frame) for _ in range(5)]):.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=["auto"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--report", metavar="FILE")
    arguments = parser.parse_args()
    for name in arguments.models:
        for seed in range(arguments.seeds):
            train, test = planted_trees(2000, 2 * seed), planted_trees(1000, 2 * seed + 1)
            model = rw.Classifier(name, use="label", random_state=seed).fit(train, "positive")
            model.explain(test[:2])  # compiles the kernels
            positive, started = test[test.globals["positive"]], time.perf_counter()
            explanation = model.explain(positive, of=True)
            speed = positive.num_nodes / (time.perf_counter() - started)
            total = explanation.baseline + positive.pool(explanation.contributions, "sum")
            print(
                f"{name}, seed {seed}: accuracy {model.score(test):.1%}, found {found(explanation):.1%} "
                f"(by chance {np.mean(3 / positive.sizes):.1%}), sums off by at most "
                f"{abs(total - explanation.value).max():.4f}, {speed:,.0f} nodes a second"
            )
    if arguments.report:
        tree, started = planted_trees(2, sizes=(49_991, 49_992))[1], time.perf_counter()
        hit = found(model.explain(tree, of=True))
        print(f"{tree.num_nodes:,} nodes: explained in {time.perf_counter() - started:.1f} s, found {hit:.0%}")
        rw.write_report(arguments.report, model, tree)
        time_page(Path(arguments.report))


if __name__ == "__main__":
    main()
