"""Likelihood estimators and classical baselines."""
