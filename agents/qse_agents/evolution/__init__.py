"""Evolution strategies on EvoTorch."""
