"""Spoken text: cleaning, utterance assembly and recognisers' events. Pure."""
