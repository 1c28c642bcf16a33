"""Pretrained networks: where they come from, how they are told apart and loaded, and what they run on."""
