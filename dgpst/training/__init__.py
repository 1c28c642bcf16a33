"""Both training stages of the paper. Needs the `train` extra."""
