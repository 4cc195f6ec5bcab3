"""Models that combine the members' answers: votes, weighted pools of probabilities, Dawid-Skene and cascades."""
