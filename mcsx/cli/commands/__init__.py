"""The subcommands of `mcsx`, one per module.

Each module's `run(arguments)` parses the flags, calls the library, prints the result and returns the exit status.
"""
