"""What a fitted model tells: its own error, which inputs matter, and how the output is spread."""
