"""The models, one to a file, and the loop that trains them."""
