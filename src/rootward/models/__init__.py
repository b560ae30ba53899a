"""What is more than one cell and a readout."""

from rootward.models.passes import Bidirectional, InOrder, Passes, Stacked, Sweeps
from rootward.models.reservoirs import DeepReservoir
from rootward.models.statements import StatementSequence

__all__ = ["Bidirectional", "DeepReservoir", "InOrder", "Passes", "Stacked", "StatementSequence", "Sweeps"]
