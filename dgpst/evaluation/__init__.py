"""The figures that `dgpst evaluate` reports. Needs the `train` extra."""
