"""Registration of the computers, codes and pseudopotential families in an AiiDA profile."""
