"""Label every row from a panel's answers, with few true labels or none."""
