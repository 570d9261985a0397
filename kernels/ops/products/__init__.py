"""These operators multiply matrices of integers, or convolve them."""
