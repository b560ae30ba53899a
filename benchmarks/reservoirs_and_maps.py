"""Speed against ReservoirPy and MiniSom, as docs/reservoirs.md and docs/maps.md report it.

    pip install reservoirpy jax minisom
    python benchmarks/reservoirs_and_maps.py [reservoirs] [maps]

The sequences are synthetic. The maps run on scikit-learn's digits and on synthetic clusters.
"""

import argparse
import itertools
import time
from functools import partial

import numpy as np
import torch
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs

import rootward as rw

SEQUENCES = {"500 of 20 steps": (500, 20), "1 of 10,000 steps": (1, 10_000)}


def timed(function, repeats):
    """The least seconds of a call, after one that may compile, and its result."""
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def our_states(cell, x):
    return rw.fold(cell, rw.Structures.from_lengths([x.shape[1]] * len(x)), x=x.reshape(-1, 1)).h.numpy()


def their_runs(cell, x):
    """Ways to get the same states from ReservoirPy, in float32. A ring is given to it as a sparse matrix."""
    import jax
    from jax.experimental.sparse import BCOO
    from reservoirpy import nodes
    from reservoirpy.jax import nodes as jax_nodes

    units = cell.from_input.out_features
    inputs = {"Win": cell.from_input.weight.numpy(), "bias": cell.from_input.bias.numpy(), "dtype": np.float32}
    if cell.from_children:
        links = jax_links = cell.contraction * cell.from_children.weight.numpy()
    else:
        links = sparse.csr_array(cell.contraction * np.roll(np.eye(units, dtype=np.float32), 1, 0))
        jax_links = BCOO.from_scipy_sparse(links)
    plain, compiled = nodes.Reservoir(W=links, **inputs), jax_nodes.Reservoir(units, W=jax_links, **inputs)
    for node in plain, compiled:
        node.initialize(x[0])

    def run(node):
        node.reset()
        return np.asarray(node.run(x))

    # Not ReservoirPy's interface: its inner loop, compiled once and mapped over the sequences by hand.
    start = compiled.state
    by_hand = jax.jit(jax.vmap(lambda series: compiled._run(start, series)[1]))
    return {"NumPy": partial(run, plain), "JAX": partial(run, compiled), "JAX by hand": lambda: np.asarray(by_hand(x))}


def reservoirs():
    for units, (name, shape), ring in itertools.product((100, 1000), SEQUENCES.items(), (True, False)):
        torch.manual_seed(0)
        cell, x = rw.cells.Reservoir(1, units, ring=ring), torch.rand(*shape, 1).numpy() - 0.5
        ours, states = timed(partial(our_states, cell, x), 5)
        line = f"{units} units, {name}, {'ring' if ring else 'dense'}: {ours * 1e3:.1f} ms"
        for label, run in their_runs(cell, x).items():
            seconds, theirs = timed(run, 1 if label == "NumPy" else 2)
            np.testing.assert_allclose(theirs.reshape(states.shape), states, atol=1e-4)
            line += f"; {label} {seconds * 1e3:.1f} ms ({seconds / ours:.1f}x)"
        print(line, flush=True)


def their_map(rows, side, steps, sigma):
    from minisom import MiniSom

    decay = {"decay_function": "linear_decay_to_zero"}
    som = MiniSom(side, side, rows.shape[1], sigma=sigma, learning_rate=0.5, random_seed=0, **decay)
    som.random_weights_init(rows)
    som.train(rows, steps, random_order=True)
    return som.get_weights()


def our_map(rows, side, radius):
    return rw.SelfOrganisingMap(shape=(side, side), radius=radius).fit(rows).prototypes_


def map_errors(weights, rows):
    """The mean distance to the winner, and the share of rows whose best two units are no neighbours."""
    distances, best = torch.cdist(torch.tensor(rows), torch.tensor(weights).flatten(0, 1).double()).topk(
        2, largest=False
    )
    places = np.array(np.unravel_index(best.numpy(), weights.shape[:2]))
    return distances[:, 0].mean().item(), (abs(np.diff(places)).max(0) > 1).mean()


def maps():
    clusters = make_blobs(50_000, 32, centers=40, cluster_std=3, random_state=0)[0]
    for name, rows, side in ("digits", load_digits().data, 15), ("clusters", clusters, 30):
        print(f"{name}: {len(rows):,} rows of {rows.shape[1]}, {side} by {side} units")
        runs = {f"Rootward, radius {radius}": partial(our_map, rows, side, radius) for radius in (0.4, 0.2, 1.0)}
        for passes in (1, 5, 20) if len(rows) < 10_000 else (1,):
            for sigma in 1, 3:
                runs[f"MiniSom, {passes} passes, sigma {sigma}"] = partial(
                    their_map, rows, side, passes * len(rows), sigma
                )
        for label, run in runs.items():
            seconds, weights = timed(run, 3 * ("Rootward" in label))
            quantisation, topographic = map_errors(weights, rows)
            print(f"  {label:30}{seconds:8.3f} s   quantisation {quantisation:.2f}   topographic {topographic:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="reservoirs, maps, or by default both")
    for part in parser.parse_args().parts or ["reservoirs", "maps"]:
        {"reservoirs": reservoirs, "maps": maps}[part]()
