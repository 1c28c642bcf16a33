"""Finds where each part of a portrait lies."""
