"""What says that two images show one individual: looks, marks and time, and their sum."""
