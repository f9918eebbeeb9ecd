"""The nodes' parameters, and the files that give them."""
