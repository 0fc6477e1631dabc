"""One batched episode core, its controls and rewards, and the faces that users call."""
