"""From a cell's Python to IR."""
