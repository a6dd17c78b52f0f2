"""The `screen` commands, one in each module of the same name."""
