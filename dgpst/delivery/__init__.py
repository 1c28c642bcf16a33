"""Whole jobs, for the command, the nodes and the API alike: a folder with its review, a video, a LUT."""
