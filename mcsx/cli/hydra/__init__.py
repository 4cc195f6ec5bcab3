"""All that knows Hydra: the registry as config groups, a command line as overrides, and launching."""
