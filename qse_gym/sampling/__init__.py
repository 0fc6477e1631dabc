"""Random streams, and the drawing of states, runs, tallies and detections from them."""
