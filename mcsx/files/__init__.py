"""Tables in; results out."""
