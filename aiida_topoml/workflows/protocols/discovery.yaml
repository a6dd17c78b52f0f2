# Datasets, learning and design. `balanced` overrides the settings classes, and the others override `balanced`.
balanced:
  solver:
    tolerance: 0.01  # the KAN learns the size of each splitting, not only its sign
  design:
    objective: formula
fast:
  sampling:
    count: 4000
  design:
    count: 10
stringent:
  sampling:
    count: 160000
  solver:
    tolerance: 1.0e-3
  kan:
    max_crystals: 128000
  formulas:
    max_crystals: 128000
