"""Steady mode: the look is decided once for each shot, and from then on only the parts are followed."""
