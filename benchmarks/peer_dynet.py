"""DyNet: the cell is written per node and batched automatically. Runs every workload.

pip install dyNET38    # a single-threaded CPU build
python peer_dynet.py --workload sst --variant agenda
"""

import importlib

import dynet_config
import numpy as np
from workloads import main

AUTOBATCH = {"agenda": 1, "depth": 2, "off": 0}
MEMORY = "2048,2048,256,256"  # MB for values, gradients, parameters and scratch


class DyNet:
    def __init__(self, weights, cell, args):
        if args.device != "cpu":
            raise SystemExit("the dyNET38 wheel runs on the CPU only")
        dynet_config.set(mem=MEMORY, autobatch=AUTOBATCH[args.variant])
        self.dy = dy = importlib.import_module("dynet")  # reads its configuration on import
        self.encode, self.hidden = getattr(self, cell), len(weights["W_out"])

        dense = {name: array.T for name, array in weights.items() if name != "embedding"}
        if cell == "childsum":  # leaves need no forget gate
            dense["W"], dense["W_f"] = np.split(dense["W"], [3 * self.hidden])
            dense["b"], dense["b_f"] = np.split(dense["b"], [3 * self.hidden])
        self.model, self.table = dy.ParameterCollection(), dy.ParameterCollection()
        self.p = {name: self.model.parameters_from_numpy(array) for name, array in dense.items()}
        self.embedding = self.table.lookup_parameters_from_numpy(weights["embedding"])
        # Only a trainer can clear just the touched rows of the embedding's gradient.
        self.row_clearer = dy.SimpleSGDTrainer(self.table, learning_rate=0)
        self.row_clearer.set_clip_threshold(0)

    def prepare(self, tree):
        labelled = np.flatnonzero(tree.label >= 0)
        return (
            list(zip(tree.children, tree.token.tolist(), strict=False)),
            labelled.tolist(),
            tree.label[labelled].tolist(),
        )

    def step(self, items, train):
        dy = self.dy
        if train:
            self.row_clearer.update()
            for weight in self.p.values():
                weight.scale_gradient(0)
        dy.renew_cg()
        p = {name: weight.expr(update=True) for name, weight in self.p.items()}  # False would skip gradients
        states, targets = [], []
        for nodes, labelled, labels in items:
            h = self.encode(nodes, p)
            states += [h[node] for node in labelled]
            targets += labels
        logits = dy.affine_transform([p["b_out"], p["W_out"], dy.concatenate_to_batch(states)])
        loss = dy.sum_batches(dy.pickneglogsoftmax_batch(logits, targets))
        value = loss.scalar_value()
        if train:
            loss.backward()
        return value

    def nary(self, nodes, p):
        dy, n = self.dy, self.hidden
        affine, part, sigmoid, tanh, times = dy.affine_transform, dy.pick_range, dy.logistic, dy.tanh, dy.cmult
        hs, cs = [], []
        for kids, token in nodes:
            if kids:
                left, right = kids
                z = affine([p["b_branch"], p["U"], dy.concatenate([hs[left], hs[right]])])
            else:
                z = affine([p["b"], p["W"], dy.lookup(self.embedding, token)])
            c = times(sigmoid(part(z, 0, n)), tanh(part(z, 2 * n, 3 * n)))
            if kids:
                f_left, f_right = sigmoid(part(z, 3 * n, 4 * n)), sigmoid(part(z, 4 * n, 5 * n))
                c = dy.esum([c, times(f_left, cs[left]), times(f_right, cs[right])])
            cs.append(c)
            hs.append(times(sigmoid(part(z, n, 2 * n)), tanh(c)))
        return hs

    def childsum(self, nodes, p):
        dy, n = self.dy, self.hidden
        affine, part, sigmoid, tanh, times = dy.affine_transform, dy.pick_range, dy.logistic, dy.tanh, dy.cmult
        hs, cs = [], []
        for kids, token in nodes:
            x = dy.lookup(self.embedding, token)
            if kids:
                total = dy.esum([hs[kid] for kid in kids]) if len(kids) > 1 else hs[kids[0]]
                z = affine([p["b"], p["W"], x, p["U"], total])
            else:
                z = affine([p["b"], p["W"], x])
            c = times(sigmoid(part(z, 0, n)), tanh(part(z, 2 * n, 3 * n)))
            if kids:
                fx = affine([p["b_f"], p["W_f"], x])
                c = dy.esum([c] + [times(sigmoid(fx + p["U_f"] * hs[kid]), cs[kid]) for kid in kids])
            cs.append(c)
            hs.append(times(sigmoid(part(z, n, 2 * n)), tanh(c)))
        return hs

    def gradient(self, name):
        if name == "embedding":
            return self.embedding.grad_as_array()
        names = ["W", "W_f"] if name == "W" and "W_f" in self.p else [name]
        return np.concatenate([self.p[name].grad_as_array() for name in names]).T


if __name__ == "__main__":
    main(DyNet, tuple(AUTOBATCH))
