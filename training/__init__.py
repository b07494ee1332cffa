"""Fits the weights and thresholds that the package ships. Each script takes a folder of data."""
