"""The instant engine: a change of tone and colour for each region, on the picture's own pixels."""
