"""Each published cell as an expert would batch it in PyTorch, on the weights of our cell.

Nodes are sorted by level. Whatever depends only on the input is computed once per distinct token, and the states
live in one buffer whose gradient is added up in place, as in peer_torch_levels.py. A peer is a function of the cell
that returns `project(x)` for the tokens, `leaves(x)` and `inner(x, below, level)`. Several states lie side by side.
"""

from types import SimpleNamespace

import numpy as np
import torch
from peer_torch_levels import Read, Write
from torch.nn.functional import embedding, linear


def collate(items, arity, by_kind):
    """Items are (heights, ends, positions, tokens), prepared once. With `by_kind`, a level is split by token."""
    offsets = np.cumsum([0] + [len(item[0]) for item in items])
    height, position, token = (np.concatenate([item[field] for item in items]) for field in (0, 2, 3))
    key = height * (token.max() + 1) + token if by_kind else height
    order = np.argsort(key, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    child, parent = rank[np.concatenate([item[1] + offset for item, offset in zip(items, offsets, strict=False)])].T
    starts = np.flatnonzero(np.diff(key[order], prepend=-1, append=-1))
    batch = SimpleNamespace(rank=rank, token=token[order], starts=starts.tolist(), sizes=np.diff(starts).tolist())
    batch.is_leaf = (height[order[starts[:-1]]] == 0).tolist()
    if arity:
        slots = np.full((len(order), arity), len(order))  # a missing child reads the row of zeros
        slots[parent, position] = child
        batch.child, batch.edges = slots.ravel(), (arity * np.diff(starts)).tolist()
    else:
        by_parent = np.argsort(parent, kind="stable")
        batch.child, batch.position, parent = child[by_parent], position[by_parent], parent[by_parent]
        batch.edges = np.diff(parent.searchsorted(starts)).tolist()
        batch.parent, batch.count = parent - starts[:-1].repeat(batch.edges), np.bincount(parent, minlength=len(order))
    return batch


def fold(cell, table, items, wanted):
    """The states `h` of the `wanted` nodes."""
    name = type(cell).__name__
    if name == "TreeConvolution":
        return convolve(cell, table, items, wanted)
    batch = collate(items, cell.arity, by_kind=name == "PlanUnit")
    project, leaves, inner = PEERS[name](cell)
    inner_inputs, nodes = getattr(cell, "inner_inputs", getattr(cell, "forget_input", True)), batch.starts[-1]
    distinct, repeats = np.unique(batch.token[: nodes if inner_inputs else batch.sizes[0]], return_inverse=True)
    x = project(table(torch.from_numpy(distinct))).index_select(0, torch.from_numpy(repeats))
    columns = {"x": x.split(batch.sizes) if inner_inputs else [x] * len(batch.sizes)}
    columns["child"] = torch.from_numpy(batch.child).split(batch.edges)
    if not cell.arity:
        columns["parent"] = torch.from_numpy(batch.parent).split(batch.edges)
        columns["count"] = torch.from_numpy(batch.count.astype(np.float32))[:, None].split(batch.sizes)
    if name == "Ordered":
        columns["slot"] = cell.slot(torch.from_numpy(batch.position.clip(max=31))).split(batch.edges)
    if name == "Untied":
        kinds = torch.from_numpy(batch.token[batch.child] * cell.slots + batch.position.clip(max=cell.slots - 1))
        columns["weight"] = embedding(kinds, cell.from_child.flatten(1)).split(batch.edges)
    columns["kind"] = batch.token[batch.starts[:-1]].tolist()

    state = torch.empty(nodes + 1, sum(shape.numel() for shape in cell.state_shapes.values()))
    state[nodes], train = 0, torch.is_grad_enabled()
    if train:
        buffers, after = (state, torch.zeros_like(state), torch.zeros(())), torch.zeros((), requires_grad=True)

    def read(rows):
        return Read.apply(after, buffers, rows) if train else state.index_select(0, rows)

    for start, is_leaf, *values in zip(batch.starts, batch.is_leaf, *columns.values(), strict=False):
        level = SimpleNamespace(**dict(zip(columns, values, strict=True)))
        if is_leaf:
            new = leaves(level.x, level)
        else:
            below = read(level.child)
            new = inner(level.x, below.view(-1, cell.arity * state.shape[1]) if cell.arity else below, level)
        if train:
            after = Write.apply(after, new, buffers, start)
        else:
            state[start : start + len(new)] = new
    width, found = cell.state_shapes["h"].numel(), read(torch.from_numpy(batch.rank[wanted]))
    return found[:, -width:] if name == "RecurrentMLP" else found[:, :width]


def convolve(cell, table, items, wanted):
    """One window needs no levels."""
    offsets = np.cumsum([0] + [len(item[0]) for item in items])
    position, token = (np.concatenate([item[field] for item in items]) for field in (2, 3))
    child, parent = np.concatenate([item[1] + offset for item, offset in zip(items, offsets, strict=False)]).T
    count = np.bincount(parent)[parent]
    right = np.where(count > 1, position / np.maximum(count - 1, 1), 0.5)
    distinct, repeats = np.unique(token, return_inverse=True)
    x = table(torch.from_numpy(distinct))
    projected = torch.cat([cell.top(x), cell.left(x), cell.right(x)])
    owners = np.concatenate([np.arange(len(token)), parent, parent])
    order = np.argsort(owners, kind="stable")
    rows = np.concatenate([repeats, repeats[child] + len(x), repeats[child] + 2 * len(x)])[order]
    shares = np.concatenate([np.ones(len(token)), 1 - right, right]).astype(np.float32)[order]
    rows, starts, shares = map(torch.from_numpy, (rows, owners[order].searchsorted(np.arange(len(token))), shares))
    total = torch.nn.functional.embedding_bag(rows, projected, starts, mode="sum", per_sample_weights=shares)
    h = total.tanh()
    return h if len(wanted) == len(h) else h[wanted]


def total(values, level):
    return values.new_zeros(len(level.count), values.shape[1]).index_add_(0, level.parent, values)


def attended(scores, values, level):
    powers = scores.exp()  # small scores need no shift, which spares the peer two operations
    return total(powers * values, level) / total(powers, level)


def squash(x, level):
    return x.tanh()


def lstm_state(gates, kept=None):
    i, o, u = gates
    c = i.sigmoid() * u.tanh() if kept is None else torch.addcmul(kept, i.sigmoid(), u.tanh())
    return torch.cat([o.sigmoid() * c.tanh(), c], 1)


def basic(cell):
    return cell.from_input, squash, lambda x, below, level: cell.from_children(below).tanh()


def neural_tensor(cell):
    def inner(x, s, level):
        forms = linear(s, tensor).view(len(s), -1, s.shape[1])
        return torch.baddbmm(cell.from_children(s)[..., None], forms, s[..., None], alpha=1 / s.shape[1])[..., 0].tanh()

    tensor = cell.tensor.weight.flatten(0, 1)
    return cell.from_input, squash, inner


def matrix_vector(cell):
    def project(x):
        p, q = cell.to_factors(x).view(len(x), 2, cell.rank, -1).unbind(1)
        matrix = torch.baddbmm(cell.identity, p.mT, q, alpha=1 / width)
        return torch.cat([cell.from_input(x).tanh(), matrix.flatten(1)], 1)

    def inner(x, below, level):
        vectors, matrices = below.view(len(below), 2, -1).split([width, width * width], 2)
        matrices = matrices.reshape(-1, 2, width, width)
        crossed = (matrices @ vectors.flip(1)[..., None]).flip(1).flatten(1)
        matrix = cell.from_matrices @ matrices.flatten(1, 2)
        return torch.cat([cell.from_children(crossed).tanh(), matrix.flatten(1)], 1)

    width = len(cell.identity)
    return project, lambda x, level: x, inner


def nary_lstm(cell):
    def inner(x, below, level):
        h, c = below.view(-1, 2, 2, width).unbind(2)
        *gates, f = cell.from_children(h.flatten(1)).split([width] * 3 + [2 * width], 1)
        return lstm_state(gates, (f.sigmoid().view_as(c) * c).sum(1))

    width = cell.hidden_size
    return cell.from_input, lambda x, level: lstm_state(x.chunk(3, 1)), inner


def child_sum_lstm(cell):
    def project(x):
        return torch.cat([cell.from_input(x), cell.query(x)], 1) if attentive else cell.from_input(x)

    def inner(x, below, level):
        h, c = below.chunk(2, 1)
        iou, per_child = x.split([3 * width, x.shape[1] - 3 * width], 1)
        f = torch.addmm(per_child.index_select(0, level.parent), h, from_child)
        if attentive:
            f, key = f.chunk(2, 1)
        s = attended(cell.score(key.tanh()), h, level) if attentive else total(h, level)
        return lstm_state(torch.addmm(iou, s, from_sum).chunk(3, 1), total(f.sigmoid() * c, level))

    attentive, width, from_sum = hasattr(cell, "key"), cell.from_sum.in_features, cell.from_sum.weight.T
    from_child = (torch.cat([cell.from_child.weight, cell.key.weight]) if attentive else cell.from_child.weight).T
    return project, lambda x, level: lstm_state(x.split(width, 1)[:3]), inner


def tree_gru(cell):
    def leaves(x, level):
        z, _, u = x.chunk(3, 1)
        return (-z).sigmoid() * u.tanh()

    def inner(x, h, level):
        (z, r, u), s = x.chunk(3, 1), total(h, level) / level.count
        r = torch.addmm(r.index_select(0, level.parent), h, reset).sigmoid()
        u = torch.addmm(u, total(r * h, level), candidate).tanh()
        return u.lerp(s, torch.addmm(z, s, update).sigmoid())

    update, reset, candidate = (layer.weight.T for layer in (cell.to_update, cell.to_reset, cell.to_candidate))
    return cell.from_input, leaves, inner


def untied(cell):
    def inner(x, h, level):
        messages = torch.bmm(level.weight.view(len(h), h.shape[1], -1), h[..., None])[..., 0]
        return x.index_add(0, level.parent, messages).tanh()

    return cell.from_input, squash, inner


def plan_unit(cell):
    def inner(x, below, level):
        z = torch.cat([x, below], 1)
        for layer, (weights, biases) in enumerate(layers):
            z = linear(z.relu() if layer else z, weights[level.kind], biases[level.kind])
        return z

    layers = [(weights.unbind(), biases.unbind()) for weights, biases in zip(cell.weights, cell.biases, strict=True)]
    missing = cell.arity * cell.state_shapes["h"][0]
    return lambda x: x, lambda x, level: inner(x, x.new_zeros(len(x), missing), level), inner


def statement_encoder(cell):
    return cell.from_input, lambda x, level: x, lambda x, h, level: x.index_add(0, level.parent, h)


def ordered(cell):
    def leaves(x, level):
        gate, update = cell.to_state(x.relu()).chunk(2, 1)
        return gate.sigmoid() * update.tanh()

    def inner(x, h, level):
        largest = h.new_zeros(x.shape).scatter_reduce(
            0, level.parent[:, None].expand_as(h), h, "amax", include_self=False
        )
        summary = torch.cat([total(h * level.slot, level) * (level.count + 1).rsqrt(), largest], 1)
        gate, update = cell.to_state(torch.addmm(x, summary, cell.from_children.weight.T).relu()).chunk(2, 1)
        return (total(h, level) / level.count).lerp(update.tanh(), gate.sigmoid())

    return cell.from_input, leaves, inner


def recurrent(advance):
    """A peer from `advance(cell, x, previous, level)`, where x has been through the first of PyTorch's cells."""

    def peer(cell):
        first = cell.steps[0] if hasattr(cell, "steps") else cell.step
        width = sum(shape.numel() for shape in cell.state_shapes.values())
        return (
            lambda x: linear(x, first.weight_ih, first.bias_ih),
            lambda x, level: advance(cell, x, x.new_zeros(len(x), width), None),
            lambda x, below, level: advance(cell, x, below, level),
        )

    return peer


def fed_back(step, h):
    return linear(h, step.weight_hh, step.bias_hh)


def gru(cell, x, h, level):
    if level and hasattr(cell, "score"):
        h = attended(cell.score(h), h, level)
    sizes = [2 * h.shape[1], h.shape[1]]
    (x_gates, x_new), (h_gates, h_new) = x.split(sizes, 1), fed_back(cell.step, h).split(sizes, 1)
    r, z = (x_gates + h_gates).sigmoid().chunk(2, 1)
    return torch.addcmul(x_new, r, h_new).tanh().lerp(h, z)


def lstm(cell, x, below, level):
    h, c = below.chunk(2, 1)
    i, f, u, o = (x + fed_back(cell.step, h)).chunk(4, 1)
    return lstm_state((i, o, u), f.sigmoid() * c)


def recurrent_mlp(cell, x, below, level):
    (first, second), (z, h) = cell.steps, below.chunk(2, 1)
    z = (x + fed_back(first, z)).tanh()
    return torch.cat([z, second(z, h)], 1)


PEERS = {
    "AttentiveLSTM": child_sum_lstm,
    "Basic": basic,
    "ChildSumLSTM": child_sum_lstm,
    "DagGRU": recurrent(gru),
    "Elman": recurrent(lambda cell, x, h, level: (x + fed_back(cell.step, h)).tanh()),
    "GRU": recurrent(gru),
    "LSTM": recurrent(lstm),
    "MatrixVector": matrix_vector,
    "NaryLSTM": nary_lstm,
    "NeuralTensor": neural_tensor,
    "Ordered": ordered,
    "PlanUnit": plan_unit,
    "RecurrentMLP": recurrent(recurrent_mlp),
    "StatementEncoder": statement_encoder,
    "TreeGRU": tree_gru,
    "Untied": untied,
}
