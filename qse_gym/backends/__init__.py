"""The simulator: one gate list, run by Numba, Torch or Triton."""
