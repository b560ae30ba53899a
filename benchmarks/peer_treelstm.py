"""The pytorch-tree-lstm package: a level-batched child-sum Tree-LSTM. Runs `ast` and `plans`.

pip install torch numpy pytorch-tree-lstm
python peer_treelstm.py --workload ast
"""

import torch
import treelstm
from torch.nn import functional
from workloads import main


class PytorchTreeLSTM:
    def __init__(self, weights, cell, args):
        if cell != "childsum" or args.workload == "circuit":
            raise SystemExit("pytorch-tree-lstm has the child-sum cell only, and is for trees")
        p = {name: torch.tensor(array) for name, array in weights.items()}
        hidden = len(p["W_out"])
        lstm = treelstm.TreeLSTM(len(p["W"]), hidden)
        state = {"U_iou.weight": p["U"].T, "U_f.weight": p["U_f"].T}
        state["W_iou.weight"], state["W_f.weight"] = p["W"].T.split(3 * hidden)
        state["W_iou.bias"], state["W_f.bias"] = p["b"].split(3 * hidden)
        lstm.load_state_dict(state)
        out = torch.nn.Linear(hidden, len(p["b_out"]))
        out.load_state_dict({"weight": p["W_out"].T, "bias": p["b_out"]})
        embedding = torch.nn.Embedding.from_pretrained(p["embedding"], freeze=False, sparse=True)
        self.model = torch.nn.ModuleDict({"embedding": embedding, "lstm": lstm, "out": out}).to(args.device)
        self.device = args.device

    def prepare(self, tree):
        # The package pairs sums of children with parents by position, so edges must be sorted by parent.
        edges = [(node, kid) for node, kids in enumerate(tree.children) for kid in kids]
        edges = torch.tensor(edges, dtype=torch.int64).view(-1, 2)
        node_order, edge_order = treelstm.calculate_evaluation_orders(edges.numpy(), len(tree.children))
        item = {"features": tree.token, "label": tree.label, "node_order": node_order, "edge_order": edge_order}
        return {name: torch.from_numpy(array) for name, array in item.items()} | {"adjacency_list": edges}

    def step(self, items, train):
        model = self.model
        model.zero_grad()
        batch = treelstm.batch_tree_input(items)
        token, *structure = (
            batch[name].to(self.device) for name in ("features", "node_order", "adjacency_list", "edge_order")
        )
        label = torch.cat([item["label"] for item in items]).to(self.device)
        labelled = (label >= 0).nonzero().squeeze(1)
        with torch.set_grad_enabled(train):
            h, _ = model.lstm(model.embedding(token), *structure)
            loss = functional.cross_entropy(model.out(h.index_select(0, labelled)), label[labelled], reduction="sum")
        if train:
            loss.backward()
        return loss.item()

    def gradient(self, name):
        lstm = self.model.lstm
        if name == "embedding":
            return self.model.embedding.weight.grad.to_dense().cpu().numpy()
        layers = {"U": [lstm.U_iou], "W": [lstm.W_iou, lstm.W_f]}[name]
        return torch.cat([layer.weight.grad for layer in layers]).T.cpu().numpy()


if __name__ == "__main__":
    main(PytorchTreeLSTM)
