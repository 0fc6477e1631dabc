"""Policies on Stable-Baselines3: networks, training and storage."""
