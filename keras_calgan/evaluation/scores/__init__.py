"""Scores as functions of feature arrays, in NumPy."""
