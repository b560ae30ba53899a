"""Versioned, atomic files of tensors and JSON."""

from rootward.storage.atomic import replacing
from rootward.storage.files import VERSION, load, save

__all__ = ["VERSION", "load", "replacing", "save"]
