"""What to change, with a price. Each module predicts the saving of one kind of change; `advisor` ranks them."""
