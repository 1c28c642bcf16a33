"""Everything that knows ComfyUI's insides."""
