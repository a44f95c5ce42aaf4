"""What a model's transition graph implies, whatever its probabilities and rewards."""
