"""Tiny models of each family. Importing a module adds its recipes."""

from . import detectors, sequences, vision

__all__ = ["detectors", "sequences", "vision"]
