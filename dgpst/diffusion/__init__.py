"""The paper's method, apart from the networks that ComfyUI or diffusers supply."""
