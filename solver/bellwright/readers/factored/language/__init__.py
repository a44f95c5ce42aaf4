"""From the keys of the form to a `Specification`, and the evaluation of its nodes."""
