"""Formulas and samplers: states, ansaetze, count laws, optics and bounds."""
