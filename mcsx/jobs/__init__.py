"""A folder for each thing that a user does, with its logic and its report."""
