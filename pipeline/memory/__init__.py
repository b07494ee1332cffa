"""What a user's earlier sessions give to later ones."""
