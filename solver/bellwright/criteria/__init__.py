"""The optimality criteria. Each combines reductions, an algorithm and a certificate behind `protocol.Criterion`."""
