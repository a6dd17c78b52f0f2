"""The steps of the WorkChains, as plain functions. This package does not import AiiDA.

The `task` decorator is the only declaration of a step: its calcfunction and its job are derived from it.
"""
