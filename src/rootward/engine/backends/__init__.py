"""Ways to run a cell. All must agree with `reference`."""
