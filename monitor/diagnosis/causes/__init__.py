"""One diagnosis a file. `registry` lists them."""
