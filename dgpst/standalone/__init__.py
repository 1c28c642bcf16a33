"""The full method outside ComfyUI, on diffusers. Needs the `diffusion` extra."""
