"""Where the diffusion engine's models are published."""

SD_REPOSITORY = "stable-diffusion-v1-5/stable-diffusion-v1-5"
SD_SOURCE = f"huggingface.co/{SD_REPOSITORY}"
CLIP_SOURCE = "huggingface.co/h94/IP-Adapter (models/image_encoder/model.safetensors)"
IP_ADAPTER_SOURCE = "huggingface.co/h94/IP-Adapter (models/ip-adapter-full-face_sd15.safetensors)"
DGPST_SOURCE = "drive.google.com/drive/folders/1Nj_0tKl-Y76cOnl1BsMqlIBYNlW10TDo"
STRONGER_SOURCE = "drive.google.com/drive/folders/1Bn2Rthorw3noox5FCTykj7td5I5lbYr1"
