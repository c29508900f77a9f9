"""The original's classes, from CNeuronBaseOCL down, and the network that holds them."""
