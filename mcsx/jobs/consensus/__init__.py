"""Label every row from the answers of several judges, annotators or rules, with few true labels or none."""
