"""What training is told of who is who, from names, tracks and answers; and obeying it."""
