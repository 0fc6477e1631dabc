"""Agents that know the physical model."""
