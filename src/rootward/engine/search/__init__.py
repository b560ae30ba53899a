"""Drivers that find or grow the structure, one compiled level of a whole batch at a time."""

from rootward.engine.search.merge import margin_loss, merge
from rootward.engine.search.unfold import unfold

__all__ = ["margin_loss", "merge", "unfold"]
