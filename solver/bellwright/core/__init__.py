"""Model data, labels, options, results, errors and limits, which every other layer uses."""
