"""Memory planning, the VM, saved models, ahead-of-time C and accelerator offload."""
