"""Models that combine the members' answers: votes, pools, Dawid-Skene and cascades."""
