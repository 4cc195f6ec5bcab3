"""All the code that uses Hydra: it offers the components as config groups, reads overrides and launches jobs."""
