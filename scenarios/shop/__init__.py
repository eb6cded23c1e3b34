"""What a study needs to know about the shop stage."""
