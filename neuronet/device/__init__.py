"""Running kernels: buffers, random streams, recording, scheduling and OpenCL itself."""
