"""The three Faust roles."""
