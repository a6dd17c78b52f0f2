"""File formats and text output shared by the electronic and photonic packages."""
