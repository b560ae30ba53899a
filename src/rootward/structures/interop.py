"""To and from the structures of other libraries, each imported only when it is used. Methods of `Structures`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rootward.errors import DataError, StructureError
from rootward.structures import topology
from rootward.structures.columns import Columns, as_column, is_sparse, is_tensor

if TYPE_CHECKING:
    from rootward.structures.structures import Structures


def from_networkx(cls: type[Structures], graphs: Any) -> Structures:
    """From a NetworkX graph or several. Attributes become columns, and the nodes' keys the column `id`.

    An edge `u -> v` makes `u` a child of `v`: call `reverse()` on trees whose edges point away from the root.
    An undirected edge is stored in both directions.
    """
    graphs = [graphs] if hasattr(graphs, "is_directed") else list(graphs)
    ends, nodes, edges = [], list[dict[str, Any]](), list[dict[str, Any]]()
    for graph in graphs:
        number = {key: place for place, key in enumerate(graph)}
        links = list((graph if graph.is_directed() else graph.to_directed(as_view=True)).edges(data=True))
        links.sort(key=lambda link: link[2].get("position", 0) if graph.graph.get("ordered") else 0)
        ends.append([(number[source], number[target]) for source, target, _ in links])
        edges += (attributes for *_, attributes in links)
        nodes += ({"id": key} | attributes for key, attributes in graph.nodes(data=True))
    columns = {
        "nodes": _columns(nodes),
        "edges": _columns(edges),
        "globals": _columns([graph.graph for graph in graphs]),
    }
    if columns["globals"].pop("ordered", None) is not None:
        columns["edges"].pop("position", None)
    return _hiding_ids(cls.from_edges(ends, sizes=[len(graph) for graph in graphs], **columns), ["id"])


def to_networkx(self: Structures) -> list[Any]:
    """A `DiGraph` for each structure (a `MultiDiGraph` where edges repeat), with edges from child to parent.

    NetworkX does not keep the order of children, so each edge also has its `position`.
    """
    import networkx

    nodes, edges, graphs = self.nodes.records(), self.edges.records(), []
    ends, positions = self.ends.tolist(), self.position.tolist()
    for number, globals in enumerate(self.globals.records()):
        span = range(*self.edge_offsets[number : number + 2])
        simple = len({tuple(ends[edge]) for edge in span}) == len(span)
        graph = networkx.DiGraph() if simple else networkx.MultiDiGraph()
        graph.graph.update(globals, ordered=True)
        graph.add_nodes_from(enumerate(nodes[slice(*self.node_offsets[number : number + 2])]))
        graph.add_edges_from((*ends[edge], edges[edge] | {"position": positions[edge]}) for edge in span)
        graphs.append(graph)
    return graphs


def from_pyg(cls: type[Structures], data: Any) -> Structures:
    """From PyTorch Geometric's `Data`, `Batch` or `Dataset`. Attributes keep their names, such as `x` and `y`."""
    graphs = data.to_data_list() if hasattr(data, "to_data_list") else [data] if hasattr(data, "stores") else list(data)
    if any(hasattr(graph, "node_types") for graph in graphs):
        raise DataError("a heterogeneous graph has several kinds of node. Call its to_homogeneous() first.")
    sizes = np.array([graph.num_nodes for graph in graphs])
    ends = [np.empty((0, 2), int) if graph.edge_index is None else graph.edge_index.cpu().numpy().T for graph in graphs]
    rows = {"nodes": sizes, "edges": np.array([len(pairs) for pairs in ends])}
    columns: dict[str, dict[str, Any]] = {"nodes": {}, "edges": {}, "globals": {}}
    for name in sorted({name for graph in graphs for name in graph.keys()} - {"edge_index", "num_nodes"}):  # noqa: SIM118
        if not all(name in graph for graph in graphs):
            raise DataError(f"only some of the graphs have {name!r}. Give it to all, or delete it.")
        values = [graph[name] for graph in graphs]
        values = [value.detach().cpu().to_dense().numpy() if is_tensor(value) else value for value in values]
        lengths = np.array([len(value) if np.ndim(value) else -1 for value in values])
        owners = ("edges", "nodes") if "edge" in name else ("nodes", "edges")
        owner = next((owner for owner in owners if np.array_equal(lengths, rows[owner])), "globals")
        whole = owner == "globals" and not (lengths == 1).all()
        columns[owner][name] = as_column(values) if whole else np.concatenate([as_column(value) for value in values])
    return cls.from_edges(ends, sizes=sizes, **columns)


def to_pyg(self: Structures) -> list[Any]:
    """A PyTorch Geometric `Data` for each structure. Where names clash, an edge column gets `edge_` before its own."""
    import torch
    from torch_geometric.data import Data

    def converted(column: Any) -> Any:
        column = column.toarray() if is_sparse(column) else column
        if is_tensor(column):
            return column
        if column.dtype.kind not in "biuf":
            return column.tolist()
        return torch.tensor(column, dtype=torch.float32 if column.dtype.kind == "f" else None)

    graphs = []
    for one in self:
        graph = Data(edge_index=torch.tensor(one.ends.T.copy()), num_nodes=one.num_nodes)
        for prefix, columns in ("node_", one.nodes), ("edge_", one.edges), ("graph_", one.globals):
            for name, column in columns.items():
                graph[prefix + name if name in graph else name] = converted(column)
        graphs.append(graph)
    return graphs


def from_pandas(
    cls: type[Structures], frame: Any, id: str = "id", parent: str = "parent", by: str | None = None
) -> Structures:
    """Trees from a `DataFrame` with a row for each node. The other columns become node columns.

    A root's parent is missing or its own id. Each root starts a structure, unless the column `by` groups the
    rows; ids then need only differ within a group.
    """
    nodes = Columns("node", len(frame), {str(name): _series(frame[name]) for name in frame.columns})
    groups = None if by is None else nodes[by].tolist()
    counts, ends, order = topology.from_ids(nodes[id].tolist(), nodes[parent].tolist(), groups)
    trees = cls(counts, ends, nodes.take(order))
    trees.globals["id"] = trees.nodes[by or id][trees.node_offsets[:-1] if by else trees.roots]
    return _hiding_ids(trees, [id, parent, *([by] if by else [])])


def from_nltk(cls: type[Structures], trees: Any) -> Structures:
    """From an NLTK `Tree` or several, with the columns `label` and `word` that brackets are read into."""

    def is_preterminal(node: Any) -> bool:
        return hasattr(node, "label") and len(node) == 1 and not hasattr(node[0], "label")

    def word(node: Any) -> str | None:
        return str(node[0]) if is_preterminal(node) else None if hasattr(node, "label") else str(node)

    return cls.from_nested(
        [trees] if hasattr(trees, "label") else trees,
        lambda node: node if word(node) is None else (),
        {"label": lambda node: str(node.label()) or None if hasattr(node, "label") else None, "word": word},
    )


def from_linkage(cls: type[Structures], linkage: Any) -> Structures:
    """The tree of a SciPy linkage matrix, numbered as SciPy does, with the node columns `distance` and `count`."""
    linkage = np.asarray(linkage, np.float64)
    leaves = len(linkage) + 1
    if linkage.shape[1:] != (4,) or not np.array_equal(np.sort(linkage[:, :2], None), np.arange(2 * leaves - 2)):
        raise StructureError("a linkage matrix has four columns, and merges each cluster once. Use SciPy's linkage().")
    ends = np.column_stack([linkage[:, :2].ravel().astype(np.int64), np.arange(leaves, 2 * leaves - 1).repeat(2)])
    distance, count = np.r_[np.zeros(leaves), linkage[:, 2]], np.r_[np.ones(leaves), linkage[:, 3]].astype(np.int64)
    return cls.from_edges([ends], nodes={"distance": distance, "count": count})


def _columns(rows: Sequence[Mapping[Any, Any]]) -> dict[str, Any]:
    """A column for each attribute. Values that do not form an array, such as keys that are tuples, stay objects."""
    columns = {}
    for name in {name: None for row in rows for name in row}:
        values = [row.get(name) for row in rows]
        try:
            columns[str(name)] = as_column(values)
        except ValueError:
            columns[str(name)] = np.fromiter(values, object, len(values))
    return columns


def _series(series: Any) -> np.ndarray:
    if series.dtype.kind == "M":
        return (series.dt.tz_convert(None) if series.dt.tz else series).to_numpy("datetime64[us]")
    return (
        series.to_numpy()
        if isinstance(series.dtype, np.dtype) and series.dtype != object
        else as_column(series.to_numpy(object, na_value=None).tolist())
    )


def _hiding_ids(structures: Structures, names: Iterable[str]) -> Structures:
    structures.reading = {"not_inputs": {"nodes": list(names), "edges": [], "globals": ["id"]}}
    return structures
