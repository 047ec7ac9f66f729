"""The fused op beside the fastest plain PyTorch: workloads, peers and measurement."""
