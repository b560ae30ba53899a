"""Features from columns, batches, networks, the gradient-descent loop and metrics."""

from rootward.training.batches import Batch
from rootward.training.encoder import Encoder
from rootward.training.interruptions import Checkpoint

__all__ = ["Batch", "Checkpoint", "Encoder"]
