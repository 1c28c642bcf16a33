"""Repaints a styled picture with the reference's own marks: its strokes, hatching, paper or grain."""
