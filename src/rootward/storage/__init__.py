"""Versioned, atomic files of tensors and JSON."""

from rootward.storage.atomic import remove_drafts, replacing
from rootward.storage.files import VERSION, load, save

__all__ = ["VERSION", "load", "remove_drafts", "replacing", "save"]
