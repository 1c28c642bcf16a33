"""Arithmetic on pictures: sizes, colour, smoothing, and the full-resolution finish."""
