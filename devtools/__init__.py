"""What tests, benchmarks and training share. It is not part of either package."""
