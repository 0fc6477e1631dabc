"""Model-free classics, which know nothing of the physics."""
