"""`bayes`: a posterior over the hidden instance, with each probe chosen for its expected gain."""
