"""The bridge to Hydra: the registry as config groups, and a command line as overrides."""
