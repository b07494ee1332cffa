"""Trains the speech tagger: `python -m training.train FOLDER`."""
