"""Finds secrets in text, and puts typed masks in their place."""
