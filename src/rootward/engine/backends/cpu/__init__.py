"""Kernels for the CPU: LLVM IR with explicit vectors, through llvmlite."""

from rootward.engine.backends.cpu.runtime import kernel

__all__ = ["kernel"]
