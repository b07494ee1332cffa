"""What Turnstream costs in time and memory, beside its floor and its peers."""
