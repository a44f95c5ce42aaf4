"""Each algorithm is a generator of steps. None decides what counts as proven: the certificates do."""
