"""Formulas: states, ansaetze, count laws, noise, optics and bounds."""
