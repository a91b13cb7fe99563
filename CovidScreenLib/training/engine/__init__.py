"""The training loop and what it stands on. It needs only torch, numpy and safetensors."""
