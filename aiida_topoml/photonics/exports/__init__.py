"""Export of one crystal as a lithography mask, a permittivity grid, a table or an MPB script."""
