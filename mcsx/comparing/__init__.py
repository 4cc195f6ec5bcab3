"""Many methods on many data sets: the table, the tests and their exports."""
