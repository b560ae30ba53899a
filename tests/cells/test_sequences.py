"""With the same weights, the cells for chains equal PyTorch's recurrent layers."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

import rootward as rw

LENGTHS = [3, 1, 12, 7]


@pytest.mark.parametrize(
    "name, library, layers",
    [("Elman", nn.RNN, 1), ("LSTM", nn.LSTM, 1), ("GRU", nn.GRU, 1), ("RecurrentMLP", nn.RNN, 2)],
)
def test_equals_pytorch(name, library, layers):
    torch.manual_seed(0)
    cell, layer = getattr(rw.cells, name)(5, 9), library(5, 9, layers)
    with torch.no_grad():
        for ours, theirs in zip(cell.parameters(), layer.parameters(), strict=True):
            ours.copy_(theirs)
    x, weights = torch.randn(sum(LENGTHS), 5, requires_grad=True), torch.randn(sum(LENGTHS), 9)

    got = rw.fold(cell, rw.Structures.from_lengths(LENGTHS), x=x, backend="compiled").h
    want = torch.cat(unpack_sequence(layer(pack_sequence(x.split(LENGTHS), enforce_sorted=False))[0]))

    torch.testing.assert_close(got, want)
    torch.testing.assert_close(
        torch.autograd.grad(got, [x, *cell.parameters()], weights),
        torch.autograd.grad(want, [x, *layer.parameters()], weights),
        rtol=1e-4,
        atol=1e-5,
    )
