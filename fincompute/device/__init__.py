"""Where code runs: the CPU or CUDA choice, the JIT policy, and maths that compiles for both."""
