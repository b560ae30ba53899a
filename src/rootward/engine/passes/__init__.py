"""From a trace to the stages of a kernel: hoist, tie, differentiate, store, stage."""
