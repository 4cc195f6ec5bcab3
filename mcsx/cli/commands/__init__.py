"""A module for each command, whose `run(arguments)` parses, calls the library, prints and returns the exit status."""
