"""Entropy, Brown's decomposition, information estimates and error bounds."""
