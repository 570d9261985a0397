"""Each folder here is a family of operators, with their planners and their CUDA sources side by side."""
