"""What is more than one cell and a readout."""

from rootward.models.passes import Bidirectional, InOrder, Passes, Stacked, Sweeps
from rootward.models.statements import StatementSequence

__all__ = ["Bidirectional", "InOrder", "Passes", "Stacked", "StatementSequence", "Sweeps"]
