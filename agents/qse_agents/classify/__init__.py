"""Quantum and classical classifiers compared on a table."""
