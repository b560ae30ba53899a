"""Many sequences, trees, DAGs or graphs in flat arrays."""

from rootward.structures.columns import Columns
from rootward.structures.structures import Structures

__all__ = ["Columns", "Structures"]
