# Labels, bands and topology of a user's crystals. Every protocol gives the same classes, since the solver
# refines until each sign is certain; they differ in the accuracy of the margins.
balanced:
  solver:
    tolerance: 0.1
fast:
  solver:
    tolerance: 1.0
  topology:
    steps: 12
  interface:
    cells: 6
    tolerance: 0.03
stringent:
  solver:
    tolerance: 1.0e-3
  topology:
    steps: 48
  interface:
    cells: 14
    steps: 64
    tolerance: 0.002
