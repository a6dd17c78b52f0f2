"""Find topological bands by machine learning, with the provenance of every result."""

__version__ = "0.3.0"
