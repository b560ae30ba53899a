"""The figures of docs/vectors.md, all on synthetic data.

python benchmarks/vector_tools.py
"""

import time

import numpy as np
from sklearn import decomposition, linear_model

from rootward.vectors import GrassmannAverage, Index, Perceptron, PrincipalComponents, nearest

OUTLIERS = {
    "scattered": lambda random, shape: 50 * random.normal(size=shape),
    "together": lambda random, shape: 20 * random.normal(size=shape[1]),
    "a tenth of their entries": lambda random, shape: 500 * (random.random(shape) < 0.1),
}


def cloud(random, rows, columns):
    """Gaussian rows whose k-th principal direction has a standard deviation of 6 / k."""
    axes = np.linalg.qr(random.normal(size=(columns, columns)))[0]
    return random.normal(size=(rows, columns)) * 6 / np.arange(1, columns + 1) @ axes


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def robustness():
    learners = {"PCA": PrincipalComponents(1), "plain": GrassmannAverage(1), "trimmed": GrassmannAverage(1, trim=0.25)}
    for kind, wild in OUTLIERS.items():
        angles = []
        for random in map(np.random.default_rng, range(10)):
            rows = cloud(random, 2000, 30)
            clean = PrincipalComponents(1).fit(rows).components_[0]
            rows[:400] += wild(random, (400, 30))
            angles.append([np.arccos(abs(each.fit(rows).components_[0] @ clean)) for each in learners.values()])
        ranges = zip(learners, np.degrees(angles).min(0), np.degrees(angles).max(0), strict=True)
        print(f"outliers {kind}:", "; ".join(f"{name} {least:.1f} to {most:.1f}°" for name, least, most in ranges))


def speed():
    random = np.random.default_rng(0)
    rows = cloud(random, 100_000, 64)
    labels = rows[:, 0] + random.normal(size=len(rows)) > 0
    rivals = [
        (Perceptron(max_iter=10), linear_model.Perceptron(max_iter=10, tol=None)),
        (PrincipalComponents(10), decomposition.PCA(10)),
    ]
    for pair in rivals:
        ours, theirs = (min(seconds(each.fit, rows, labels) for _ in range(3)) for each in pair)
        print(f"{pair[0]}: {ours:.3f} s; scikit-learn {theirs:.3f} s")

    ids, queries, rows = np.arange(200, len(rows)), rows[:200], rows[200:]
    exact = nearest(queries, [(ids, rows)], 1)[1]
    print(f"exact search: {seconds(nearest, queries, [(ids, rows)], 10):.2f} s")
    for index in Index(8), Index(16):
        building, searching = seconds(index.build, [(ids, rows)]), seconds(index.search, queries, 10)
        recall = (index.search(queries, 10)[1] == exact).any(1).mean()
        print(f"{index.code_size} bytes: built in {building:.1f} s, searched in {searching:.2f} s, recall {recall:.3f}")


if __name__ == "__main__":
    robustness()
    speed()
