"""Everything that knows ComfyUI's insides.

Only `folder_paths` is imported as the pack loads. Every other name of ComfyUI's is imported in the function that uses
it, under `drift.required` or `drift.optional`, so that a rename there costs one feature and not the pack.
"""
