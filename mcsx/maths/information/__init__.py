"""Entropy, estimates and decompositions of the information in members' answers, and error bounds."""
