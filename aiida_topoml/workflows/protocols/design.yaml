# Protocols of `photonic design`. All of them verify their designs in the same way.
balanced: {}
fast:
  design:
    count: 3
stringent:
  design:
    iterations: 240
