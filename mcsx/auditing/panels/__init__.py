"""The consensus of a panel whose truth is known for some rows, or for none."""
