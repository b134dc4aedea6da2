"""What several methods have in common. Nothing here is a method."""
