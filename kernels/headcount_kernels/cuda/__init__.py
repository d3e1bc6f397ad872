"""Fused CUDA kernels. Nothing here imports a CUDA library until a GPU is asked for."""
