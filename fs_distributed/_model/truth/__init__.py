"""What true labels add to a model: a better fit, a goal of the user's, and scores that can be believed."""
