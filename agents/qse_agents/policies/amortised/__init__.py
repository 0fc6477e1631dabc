"""`amortised`: recurrent policies trained through a differentiable form of the task."""
