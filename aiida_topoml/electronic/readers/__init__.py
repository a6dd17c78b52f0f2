"""Readers of tight-binding models: Wannier90 and WannierTools files, and PythTB and TBmodels objects."""
